#include "trace/running.h"

#include "python/dtype.h"
#include "python/ndarray.h"
#include "trace/failure.h"
#include "trace/freeze.h"
#include "trace/launch.h"
#include "trace/real.h"
#include "trace/rounds.h"
#include "trace/segment.h"
#include "trace/submit.h"
#include "trace/write.h"

// Each method that submits takes its first few of these, in this order.
enum {
    RESULTS,
    OUTS,
    DEVICE,
    GIVEN,
    UPLOADED
};

static PyObject *optional(PyObject *const *argument, Py_ssize_t count, int which) {
    return which < count && argument[which] != Py_None ? argument[which] : NULL;
}

static bool read_submission(gntr_trace *self, PyObject *const *argument, Py_ssize_t count,
                            gntr_submission *submission) {
    PyObject *results = optional(argument, count, RESULTS);
    PyObject *outs = optional(argument, count, OUTS);
    PyObject *given = optional(argument, count, GIVEN);
    if (!results || !PyTuple_Check(results) || (given && !PyTuple_Check(given)) ||
        (outs && (!PyTuple_Check(outs) || PyTuple_GET_SIZE(outs) != PyTuple_GET_SIZE(results)))) {
        PyErr_SetString(PyExc_TypeError, "results and outs must be tuples of one length");
        return false;
    }
    *submission = (gntr_submission){.trace = self,
                                    .count = (int)PyTuple_GET_SIZE(results),
                                    .results = PySequence_Fast_ITEMS(results),
                                    .outs = outs ? PySequence_Fast_ITEMS(outs) : NULL,
                                    .device = count > DEVICE ? argument[DEVICE] : Py_None,
                                    .given = given,
                                    .uploaded = optional(argument, count, UPLOADED)};
    return true;
}

PyObject *gntr_trace_key(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    gntr_submission submission;
    return read_submission(self, argument, count, &submission) ? gntr_key(&submission, false)
                                                               : NULL;
}

PyObject *gntr_trace_run(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    gntr_submission submission;
    PyObject *results =
        read_submission(self, argument, count, &submission) ? gntr_run(&submission) : NULL;
    // The function may have kept one that it returned, which then acts as that array.
    for (int i = 0; results && self->has_segments && !submission.given && i < submission.count;
         i++) {
        gntr_value *value = (gntr_value *)submission.results[i];
        if (gntr_root_of(value)->memory.node >= 0) {
            Py_XSETREF(value->outcome, Py_NewRef(PyTuple_GET_ITEM(results, i)));
        }
    }
    return results;
}

// Returns the program, the device on which it would run, and why.
PyObject *gntr_trace_foresee(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    gntr_submission submission;
    PyObject *program = read_submission(self, argument, count, &submission)
                            ? gntr_program(&submission, false)
                            : NULL;
    PyObject *answer = program ? gntr_foresee(&submission, program) : NULL;
    PyObject *both = answer ? PyTuple_Pack(2, program, answer) : NULL;
    Py_XDECREF(answer);
    Py_XDECREF(program);
    return both;
}

// (program, device, given, uploaded)
PyObject *gntr_trace_run_program(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    if (!gnpy_expect_arguments(count, 4)) {
        return NULL;
    }
    const gntr_submission submission = {.trace = self,
                                        .device = argument[1],
                                        .given = PyTuple_Check(argument[2]) ? argument[2] : NULL,
                                        .uploaded = optional(argument, count, 3)};
    return gntr_run_program(&submission, argument[0]);
}

// One program's results are new arrays that can be written, and that share no memory.
static bool is_only_returned(const gntr_value *root, PyObject *results) {
    const gntr_value *returned = NULL;
    for (Py_ssize_t i = 0; i < PyTuple_GET_SIZE(results); i++) {
        const gntr_value *value = (gntr_value *)PyTuple_GET_ITEM(results, i);
        if (value == root || value->base == root) {
            if (value->is_read_only || (returned && !root->is_scalar)) {
                return false;
            }
            returned = value;
        }
    }
    if (!returned) {
        return root->is_scalar && gntr_head_of(root->trace, root->memory.node).kind == GNTR_SCALAR;
    }
    return returned == root ? root->memory.views == 0 : Py_REFCNT(root) == 1;
}

PyObject *gntr_trace_is_only(gntr_trace *self, PyObject *results) {
    if (!PyTuple_Check(results)) {
        return PyErr_Format(PyExc_TypeError, "results must be a tuple");
    }
    bool is = self->is_plain;
    for (Py_ssize_t i = 0; is && i < PyTuple_GET_SIZE(results); i++) {
        gntr_value *value = gntr_value_in(self, PyTuple_GET_ITEM(results, i));
        if (!value) {
            return NULL;
        }
        // An array that the function made needs no copy, and may be known under other names.
        const gntr_store *store = gntr_root_of(value)->memory.store;
        is = !store || store->home || store->is_borrowed || self->captured;
    }
    for (const gntr_value *root = self->pending; is && root; root = root->memory.next) {
        is = is_only_returned(root, results);
    }
    return PyBool_FromLong(is);
}

static PyObject *none_if(bool ok) {
    return ok ? Py_NewRef(Py_None) : NULL;
}

PyObject *gntr_trace_step(gntr_trace *self, PyObject *elements) {
    const int64_t count = PyLong_AsLongLong(elements);
    const bool ok =
        !PyErr_Occurred() && (self->is_direct ? gntr_note_direct(self, count) : gntr_step(self));
    return ok ? PyBool_FromLong(!self->is_direct) : NULL;
}

PyObject *gntr_trace_flush(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    return none_if(gntr_flush(self, NULL, false) && gntr_catch_up(self));
}

PyObject *gntr_trace_freeze(gntr_trace *self, PyObject *must) {
    return none_if(gntr_freeze(self, must == Py_True));
}

PyObject *gntr_trace_finish(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    return none_if(gntr_finish(self));
}

PyObject *gntr_trace_give_up(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    return none_if(gntr_give_up(self));
}

PyObject *gntr_trace_check_room(gntr_trace *self, PyObject *bytes) {
    const double count = PyFloat_AsDouble(bytes);
    return none_if(!PyErr_Occurred() && gntr_check_room(self, (int64_t)fmin(count, 0x1p62)));
}

PyObject *gntr_trace_choose_device(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    int device = GN_CPU;
    const bool ok = gntr_choose_device(self, &device);
    self->last_device = ok ? device : self->last_device;
    return none_if(ok);
}

PyObject *gntr_trace_pin(gntr_trace *self, PyObject *store) {
    if (!Py_IS_TYPE(store, &gntr_store_type)) {
        return PyErr_Format(PyExc_TypeError, "only a store can be pinned");
    }
    return none_if(gntr_pin(self, (gntr_store *)store));
}

PyObject *gntr_trace_launch(gntr_trace *self, PyObject *arguments) {
    PyObject *step = NULL;
    PyObject *given = NULL;
    long long times = 1;
    bool ok = PyArg_ParseTuple(arguments, "OOL", &step, &given, &times);
    given = ok && PyTuple_Check(given) ? given : NULL;
    const bool was_busy = self->is_busy;
    self->is_busy = true;
    for (; ok && times > 0; times--) {
        ok = PyErr_CheckSignals() == 0 && gntr_launch(self, step, given);
    }
    self->is_busy = was_busy;
    return none_if(ok);
}

PyObject *gntr_trace_count_in(gntr_trace *self, PyObject *arguments) {
    PyObject *step = NULL;
    long long times = 1;
    bool ok = PyArg_ParseTuple(arguments, "O|L", &step, &times);
    for (; ok && times > 0; times--) {
        ok = gntr_foresee_step(self, step, NULL);
    }
    return none_if(ok);
}

PyObject *gntr_trace_place(gntr_trace *self, PyObject *step) {
    PyObject *answer = NULL;
    gntr_foresee_step(self, step, &answer);
    return answer;
}

PyObject *gntr_trace_deliver(gntr_trace *self, PyObject *arguments) {
    gntr_store *store = NULL;
    PyObject *layout = NULL;
    int is_scalar = false;
    gn_view view;
    int64_t offset = 0;
    int is_read_only = false;
    if (!PyArg_ParseTuple(arguments, "O!O!p", &gntr_store_type, &store, &PyTuple_Type, &layout,
                          &is_scalar) ||
        !gnpy_parse_view(layout, &offset, &view, &is_read_only)) {
        return NULL;
    }
    view.dtype = store->frame.dtype;
    return gntr_deliver(self, store, offset, &view, is_scalar, is_read_only);
}

PyObject *gntr_trace_forget(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    Py_CLEAR(self->homes);
    Py_CLEAR(self->observer);
    Py_CLEAR(self->handovers);
    Py_CLEAR(self->symbols);
    Py_CLEAR(self->bar);
    Py_CLEAR(self->left_behind);
    Py_RETURN_NONE;
}
