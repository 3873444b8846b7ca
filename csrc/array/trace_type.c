// _core.Trace: the methods and attributes with which Python leads a session. gpunum/_core.pyi
// describes them.
#include "array/leftovers.h"
#include "array/types.h"
#include "core/pool.h"
#include "session/escapes.h"
#include "python/devices.h"
#include "python/dtype.h"
#include "python/hooks.h"
#include "python/ndarray.h"
#include "python/program.h"
#include "session/estimate.h"
#include "session/failure.h"
#include "session/freeze.h"
#include "session/homes.h"
#include "session/launch.h"
#include "session/library.h"
#include "session/materialise.h"
#include "session/placing.h"
#include "session/queue.h"
#include "session/rounds.h"
#include "session/segment.h"
#include "session/submit.h"
#include "session/weights.h"

#include <structmember.h>

static PyObject *none_if(bool ok) {
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *current_trace(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    gntr_trace *trace = gntr_current();
    return Py_NewRef(trace ? (PyObject *)trace : Py_None);
}

PyMethodDef gntr_trace_methods[] = {{"current_trace", current_trace, METH_NOARGS, NULL},
                                    {"use_cufft", gntr_use_cufft, METH_O, NULL},
                                    {NULL, NULL, 0, NULL}};

// (name, mode[, fastmath, device, strict, owner])
static PyObject *construct(PyObject *Py_UNUSED(type), PyObject *const *argument, size_t flags,
                           PyObject *Py_UNUSED(keywords)) {
    const Py_ssize_t count = PyVectorcall_NARGS(flags);
    if (count < 2 || !PyUnicode_Check(argument[0]) || !PyLong_Check(argument[1])) {
        return PyErr_Format(PyExc_TypeError, "a trace needs a name and a mode");
    }
    gntr_trace *self = gntr_trace_new(argument[0], (gntr_mode)PyLong_AsLong(argument[1]));
    if (self) {
        self->record.fastmath = count > 2 && argument[2] == Py_True;
        Py_SETREF(self->session.device, Py_NewRef(count > 3 ? argument[3] : Py_None));
        self->session.is_strict = count > 4 && argument[4] == Py_True;
        self->session.credit = (gnpy_credit){.owner = count > 5 ? Py_NewRef(argument[5]) : NULL,
                                             .is_trial = self->mode == GNTR_EXPLAIN};
    }
    return (PyObject *)self;
}

static PyObject *release(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    gntr_session *session = &self->session;
    PyObject **const held[] = {&session->escapes,   &session->snapshots, &session->borrowed,
                               &session->copies,    &session->observer,  &session->handovers,
                               &session->symbols,   &session->bar,       &session->weights,
                               &session->last_site, &session->returned};
    while (session->aliases.count) {
        gntr_drop_alias(self, session->aliases.count - 1);
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++) {
        Py_CLEAR(*held[i]);
    }
    if (session->failure) {
        gntr_drop_queue(self);
    }
    Py_RETURN_NONE;
}

static void deallocate(PyObject *object) {
    gntr_trace *self = (gntr_trace *)object;
    gntr_record *record = &self->record;
    gntr_session *session = &self->session;
    Py_DECREF(release(self, NULL));
    gntr_table_free(&record->nodes);
    gntr_table_free(&record->numbers);
    gntr_rounds_free(&session->rounds);
    PyMem_Free(session->aliases.each);
    PyMem_Free(session->idleness);
    gntr_drop_queue(self);
    PyObject *const held[] = {record->name,    record->arrays,   record->details,
                              session->stores, session->failure, session->device,
                              session->token,  session->outer,   session->credit.owner};
    for (size_t i = 0; i < Py_ARRAY_LENGTH(held); i++) {
        Py_XDECREF(held[i]);
    }
    Py_TYPE(object)->tp_free(object);
}

static PyObject *open_trace(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    return gntr_open(self) ? Py_NewRef(self) : NULL;
}

// Its values refer to it, so a trace that is never released must not keep any.
static PyObject *close_trace(gntr_trace *self, PyObject *Py_UNUSED(exception)) {
    Py_CLEAR(self->session.snapshots);
    return none_if(gntr_close(self));
}

// Each method that submits takes its first few of these, in this order.
enum {
    RESULTS,
    OUTS,
    DEVICE,
    GIVEN,
    UPLOADED,
    PROGRAM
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
                                    .uploaded = optional(argument, count, UPLOADED),
                                    .program = outs ? NULL : optional(argument, count, PROGRAM)};
    return true;
}

static PyObject *key(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    gntr_submission submission;
    return read_submission(self, argument, count, &submission) ? gntr_key(&submission, false)
                                                               : NULL;
}

static PyObject *run(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    gntr_submission submission;
    PyObject *results =
        read_submission(self, argument, count, &submission) ? gntr_run(&submission) : NULL;
    // The function may have kept one that it returned, which then acts as that array.
    for (int i = 0; results && gntr_has_segments(self) && !submission.given && i < submission.count;
         i++) {
        gntr_value *value = (gntr_value *)submission.results[i];
        if (gntr_root_of(value)->memory.node >= 0) {
            Py_XSETREF(value->outcome, Py_NewRef(PyTuple_GET_ITEM(results, i)));
        }
    }
    return results;
}

static PyObject *foresee(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    gntr_submission submission;
    return read_submission(self, argument, count, &submission) ? gntr_foresee(&submission) : NULL;
}

// (results[, whether they may be views])
static PyObject *is_only(gntr_trace *self, PyObject *const *argument, Py_ssize_t given) {
    if (given < 1 || !PyTuple_Check(argument[0])) {
        return PyErr_Format(PyExc_TypeError, "results must be a tuple");
    }
    PyObject *const *results = PySequence_Fast_ITEMS(argument[0]);
    const int count = (int)PyTuple_GET_SIZE(argument[0]);
    const bool may_be_views = given > 1 && argument[1] == Py_True;
    return PyBool_FromLong(gntr_is_only(self, results, count) &&
                           !(may_be_views && gntr_has_reversed(results, count)));
}

// (elements, frames)
static PyObject *step(gntr_trace *self, PyObject *const *argument, Py_ssize_t count) {
    if (!gnpy_expect_arguments(count, 2)) {
        return NULL;
    }
    const gntr_rounds *rounds = &self->session.rounds;
    const int64_t number = PyLong_AsLongLong(argument[rounds->is_direct ? 0 : 1]);
    const bool ok = !PyErr_Occurred() && (rounds->is_direct ? gntr_note_direct(self, number)
                                                            : gntr_step(self, (int)number));
    return ok ? PyBool_FromLong(!rounds->is_direct) : NULL;
}

static PyObject *note_hand_over(gntr_trace *self, PyObject *elements) {
    gntr_note_hand_over(self, PyLong_AsLongLong(elements));
    return none_if(!PyErr_Occurred());
}

static PyObject *note_blas(gntr_trace *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
    gn_pool_note_rivals();
    Py_RETURN_NONE;
}

static PyObject *flush(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    return none_if(gntr_flush(self, NULL, false) && gntr_catch_up(self));
}

static PyObject *wait_for_all(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    gntr_sweep(self);
    for (gntr_value *root = self->session.pending; root; root = root->memory.next) {
        root->memory.is_wanted |= !root->is_scalar;
    }
    return none_if((!self->session.pending || gntr_flush(self, NULL, false)) &&
                   gntr_catch_up(self) && gntr_wait_for_gpu(self));
}

// (namespace, names)
static PyObject *note_names(gntr_trace *self, PyObject *arguments) {
    PyObject *holder = NULL;
    PyObject *names = NULL;
    bool ok = PyArg_ParseTuple(arguments, "O!O!", &PyDict_Type, &holder, &PyTuple_Type, &names);
    for (Py_ssize_t i = 0; ok && i < PyTuple_GET_SIZE(names); i++) {
        ok = gntr_note_for_good(self, holder, PyTuple_GET_ITEM(names, i));
    }
    return none_if(ok);
}

static PyObject *freeze(gntr_trace *self, PyObject *must) {
    return none_if(gntr_freeze(self, must == Py_True));
}

static PyObject *finish(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    return none_if(gntr_finish(self));
}

static PyObject *give_up(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    return none_if(gntr_give_up(self));
}

static PyObject *check_room(gntr_trace *self, PyObject *bytes) {
    const double count = PyFloat_AsDouble(bytes);
    return none_if(!PyErr_Occurred() && gntr_check_room(self, (int64_t)fmin(count, 0x1p62)));
}

static PyObject *place(gntr_trace *self, PyObject *program) {
    const bool is_program = Py_IS_TYPE(program, &gnpy_program_type);
    gn_call call;
    if (!gntr_choose_device(self, is_program ? ((gnpy_program *)program)->program.whole_bytes : 0,
                            &call)) {
        return NULL;
    }
    self->session.last_device = call.device;
    return is_program ? Py_BuildValue("Ns", gnpy_device_name(call.device), call.reason)
                      : Py_NewRef(Py_None);
}

static PyObject *pin(gntr_trace *self, PyObject *store) {
    if (!Py_IS_TYPE(store, &gntr_store_type)) {
        return PyErr_Format(PyExc_TypeError, "only a store can be pinned");
    }
    return none_if(gntr_pin(self, (gntr_store *)store));
}

static PyObject *note_holder(gntr_trace *self, PyObject *holder) {
    return none_if(gntr_note_key(self, holder, NULL, false));
}

static PyObject *note_change(gntr_trace *self, PyObject *holder) {
    return none_if(gntr_note_change(self, holder));
}

static PyObject *queue_again(gntr_trace *self, PyObject *arguments) {
    PyObject *description = NULL;
    PyObject *given = NULL;
    long long times = 1;
    return none_if(PyArg_ParseTuple(arguments, "O!O!L", &PyTuple_Type, &description, &PyTuple_Type,
                                    &given, &times) &&
                   gntr_queue_again(self, description, given, gn_max(times, 1)));
}

static PyObject *drop_queue(gntr_trace *self, PyObject *Py_UNUSED(nothing)) {
    gntr_drop_queue(self);
    Py_RETURN_NONE;
}

static PyObject *deliver(gntr_trace *self, PyObject *arguments) {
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

static PyMethodDef methods[] = {
    GNPY_METHOD("__enter__", open_trace, METH_NOARGS),
    GNPY_METHOD("__exit__", close_trace, METH_VARARGS),
    GNPY_METHOD("key", key, METH_FASTCALL),
    GNPY_METHOD("run", run, METH_FASTCALL),
    GNPY_METHOD("foresee", foresee, METH_FASTCALL),
    GNPY_METHOD("is_only", is_only, METH_FASTCALL),
    GNPY_METHOD("leftovers", gntr_trace_leftovers, METH_O),
    GNPY_METHOD("settle", gntr_trace_settle, METH_VARARGS),
    GNPY_METHOD("changed", gntr_changed, METH_O),
    GNPY_METHOD("note_holder", note_holder, METH_O),
    GNPY_METHOD("note_change", note_change, METH_O),
    GNPY_METHOD("step", step, METH_FASTCALL),
    GNPY_METHOD("note_hand_over", note_hand_over, METH_O),
    GNPY_METHOD("note_blas", note_blas, METH_NOARGS),
    GNPY_METHOD("flush", flush, METH_NOARGS),
    GNPY_METHOD("wait", wait_for_all, METH_NOARGS),
    GNPY_METHOD("take_weights", gntr_take_weights, METH_NOARGS),
    GNPY_METHOD("note_names", note_names, METH_VARARGS),
    GNPY_METHOD("freeze", freeze, METH_O),
    GNPY_METHOD("finish", finish, METH_NOARGS),
    GNPY_METHOD("give_up", give_up, METH_NOARGS),
    GNPY_METHOD("release", release, METH_NOARGS),
    GNPY_METHOD("check_room", check_room, METH_O),
    GNPY_METHOD("place", place, METH_O),
    GNPY_METHOD("pin", pin, METH_O),
    GNPY_METHOD("queue_again", queue_again, METH_VARARGS),
    GNPY_METHOD("drop_queue", drop_queue, METH_NOARGS),
    GNPY_METHOD("deliver", deliver, METH_VARARGS),
    GNPY_METHOD("goes_to_gpu", gntr_trace_goes_to_gpu, METH_VARARGS),
    GNPY_METHOD("lend_on_gpu", gntr_trace_lend_on_gpu, METH_VARARGS),
    GNPY_METHOD("take_from_gpu", gntr_trace_take_from_gpu, METH_VARARGS),
    {NULL, NULL, 0, NULL},
};

static PyObject *get_is_open(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((gntr_trace *)self)->session.token != NULL);
}

static PyObject *get_is_here(PyObject *self, void *Py_UNUSED(closure)) {
    const gntr_session *session = &((gntr_trace *)self)->session;
    const PyThreadState *thread = PyThreadState_Get();
    return PyBool_FromLong(session->token && session->thread == thread &&
                           session->context == thread->context);
}

static PyObject *get_seconds(PyObject *self, void *Py_UNUSED(closure)) {
    return PyFloat_FromDouble(gn_now() - ((gntr_trace *)self)->session.began);
}

static PyObject *get_is_idle(PyObject *self, void *Py_UNUSED(closure)) {
    const gntr_trace *trace = (gntr_trace *)self;
    return PyBool_FromLong(trace->session.is_plain && !trace->session.alive &&
                           !trace->record.nodes.records);
}

static PyObject *get_has_segments(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(gntr_has_segments((gntr_trace *)self));
}

// Whether a loop may yet be compiled, which must change no bit of its sums.
static PyObject *get_keeps_order(PyObject *self, void *Py_UNUSED(closure)) {
    const gntr_session *session = &((gntr_trace *)self)->session;
    return PyBool_FromLong(session->undecided_loops && !session->refusal);
}

static PyObject *get_homes(PyObject *self, void *Py_UNUSED(closure)) {
    const gntr_trace *trace = (gntr_trace *)self;
    PyObject *homes = PyList_New(0);
    for (int i = 0; homes && i < trace->session.aliases.count; i++) {
        PyObject *store = (PyObject *)gntr_home_at(trace, i);
        if (store && PyList_Append(homes, store) < 0) {
            Py_CLEAR(homes);
        }
    }
    return homes;
}

static PyObject *get_alive(PyObject *self, void *Py_UNUSED(closure)) {
    PyObject *alive = PyList_New(0);
    for (gntr_value *each = ((gntr_trace *)self)->session.alive; alive && each;
         each = each->older) {
        if (PyList_Append(alive, (PyObject *)each) < 0) {
            Py_CLEAR(alive);
        }
    }
    return alive;
}

static PyGetSetDef properties[] = {
    {"homes", get_homes, NULL, NULL, NULL},
    {"alive", get_alive, NULL, NULL, NULL},
    {"seconds", get_seconds, NULL, NULL, NULL},
    {"is_idle", get_is_idle, NULL, NULL, NULL},
    {"is_open", get_is_open, NULL, NULL, NULL},
    {"is_here", get_is_here, NULL, NULL, NULL},
    {"keeps_order", get_keeps_order, NULL, NULL, NULL},
    {"has_segments", get_has_segments, NULL, NULL, NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

#define MEMBER(name, type, flags) {#name, type, offsetof(gntr_trace, session.name), flags, NULL}

static PyMemberDef members[] = {
    {"mode", T_INT, offsetof(gntr_trace, mode), READONLY, NULL},
    {"compactions", T_LONGLONG, offsetof(gntr_trace, session.loops.compactions), 0, NULL},
    {"steps_in_python", T_INT, offsetof(gntr_trace, session.rounds.steps_in_python), 0, NULL},
    {"is_direct", T_BOOL, offsetof(gntr_trace, session.rounds.is_direct), READONLY, NULL},
    MEMBER(outer, T_OBJECT, READONLY),
    MEMBER(device, T_OBJECT, READONLY),
    MEMBER(stores, T_OBJECT, READONLY),
    MEMBER(snapshots, T_OBJECT, 0),
    MEMBER(borrowed, T_OBJECT, 0),
    MEMBER(symbols, T_OBJECT, 0),
    MEMBER(handovers, T_OBJECT, 0),
    MEMBER(observer, T_OBJECT, 0),
    MEMBER(bar, T_OBJECT, 0),
    MEMBER(refusal, T_OBJECT, READONLY),
    MEMBER(undecided_loops, T_INT, READONLY),
    MEMBER(opener, T_ULONG, READONLY),
    MEMBER(segment, T_LONGLONG, READONLY),
    MEMBER(fetched, T_LONGLONG, READONLY),
    MEMBER(resident_on, T_INT, READONLY),
    MEMBER(last_device, T_INT, READONLY),
    MEMBER(is_script, T_BOOL, 0),
    MEMBER(is_converted, T_BOOL, 0),
    MEMBER(small_steps, T_INT, 0),
    MEMBER(weights, T_OBJECT, 0),
    MEMBER(is_profiled, T_BOOL, READONLY),
    {"steps", T_LONGLONG, offsetof(gntr_trace, session.rounds.steps), READONLY, NULL},
    {"slowness", T_INT, offsetof(gntr_trace, session.rounds.slowness), READONLY, NULL},
    MEMBER(is_strict, T_BOOL, READONLY),
    MEMBER(is_plain, T_BOOL, READONLY),
    MEMBER(is_busy, T_BOOL, READONLY),
    MEMBER(may_write, T_BOOL, 0),
    MEMBER(can_replay, T_BOOL, 0),
    MEMBER(is_handing, T_BOOL, 0),
    MEMBER(is_interrupted, T_BOOL, 0),
    MEMBER(has_left_gpu, T_BOOL, 0),
    {NULL, 0, 0, 0, NULL},
};

PyTypeObject gntr_trace_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Trace",
    .tp_base = &gntr_record_type,
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_vectorcall = construct,
    .tp_dealloc = deallocate,
    .tp_methods = methods,
    .tp_getset = properties,
    .tp_members = members,
};
