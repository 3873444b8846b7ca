#include "session/submit.h"

#include "python/array.h"
#include "python/device_array.h"
#include "python/execute.h"
#include "python/program.h"
#include "record/number.h"

enum {
    FEW_NUMBERS = 64
};

static PyObject *out_for(const gntr_submission *submission, int result) {
    return submission->outs && submission->outs[result] != Py_None ? submission->outs[result]
                                                                   : NULL;
}

// An out gives the result its dtype and shape.
static bool append_result(const gntr_submission *submission, int result, bool apart) {
    const gntr_value *value = (gntr_value *)submission->results[result];
    gnpy_array layout;
    layout.object = out_for(submission, result);
    if (!layout.object) {
        gn_view_copy(&layout.view, &value->view);
    } else if (!gnpy_array_describe(&layout)) {
        return false;
    }
    const bool is_given = layout.object && !apart;
    if (!is_given) {
        gn_axis_order order;
        gn_own_order(&layout.view, &order);
        gn_view_pack(&layout.view, &order);
    }
    return gntr_add_result(&submission->trace->record, value->node, &layout.view,
                           is_given ? GNTR_GIVEN : GNTR_NEW);
}

PyObject *gntr_key(const gntr_submission *submission, bool apart) {
    bool ok = true;
    for (int i = 0; ok && i < submission->count; i++) {
        gntr_value *value = gntr_value_in(submission->trace, submission->results[i]);
        ok = value && gntr_node_of(value) >= 0;
    }
    gntr_record *record = &submission->trace->record;
    const int64_t end = record->nodes.used;
    for (int i = 0; ok && i < submission->count; i++) {
        ok = append_result(submission, i, apart);
    }
    return gntr_take_key(record, end);
}

static PyObject *program_for(const gntr_submission *submission, bool apart) {
    if (submission->program) {
        return Py_NewRef(submission->program);
    }
    PyObject *key = gntr_key(submission, apart);
    PyObject *program = gntr_program_for(key);
    Py_XDECREF(key);
    return program;
}

// A tuple, so that they stay while the GIL is released.
static PyObject *arrays_of(const gntr_submission *submission) {
    PyObject *arrays = PyList_AsTuple(submission->trace->record.arrays);
    const Py_ssize_t given = arrays && submission->given ? PyTuple_GET_SIZE(submission->given) : 0;
    for (Py_ssize_t i = 0, next = 0; i < given && next < PyTuple_GET_SIZE(arrays); i++) {
        PyObject *item = PyTuple_GET_ITEM(submission->given, i);
        if (PyArray_Check(item) || gnpy_is_device_array(item)) {
            Py_SETREF(PySequence_Fast_ITEMS(arrays)[next], Py_NewRef(item));
            next++;
        }
    }
    return arrays;
}

// NULL with no exception if the outs must be kept apart.
typedef PyObject *(*action)(const gnpy_request *request, PyObject *program);

static PyObject *execute(const gnpy_request *request, PyObject *Py_UNUSED(program)) {
    PyObject *results = PyTuple_New(request->program->results);
    if (results && gnpy_execute(request, PySequence_Fast_ITEMS(results)) != GNPY_DONE) {
        Py_CLEAR(results);
    }
    return results;
}

static PyObject *foresee(const gnpy_request *request, PyObject *program) {
    return Py_BuildValue("ON", program, gnpy_foresee(request));
}

static bool check_fit(const gntr_submission *submission, PyObject *program, PyObject *arrays) {
    const gn_program *found = &((gnpy_program *)program)->program;
    const bool fits = Py_IS_TYPE(program, &gnpy_program_type) &&
                      found->arguments == PyTuple_GET_SIZE(arrays) &&
                      (!submission->outs || found->results == submission->count);
    if (!fits) {
        PyErr_SetString(PyExc_ValueError, "the program was made for another trace");
    }
    return fits;
}

static PyObject *submit(const gntr_submission *submission, bool apart, action act) {
    const gntr_record *record = &submission->trace->record;
    PyObject *program = program_for(submission, apart);
    PyObject *arrays = program ? arrays_of(submission) : NULL;
    const char *name = arrays ? PyUnicode_AsUTF8(record->name) : NULL;
    const int count = gntr_number_count(&record->numbers);
    gn_bits room[FEW_NUMBERS];
    gn_bits *numbers = count <= FEW_NUMBERS ? room : PyMem_New(gn_bits, count);
    PyObject *answer = numbers ? NULL : PyErr_NoMemory();
    if (numbers && name && check_fit(submission, program, arrays) &&
        gntr_gather_numbers(&record->numbers, submission->given, numbers)) {
        answer = act(&(gnpy_request){.name = name,
                                     .owner = submission->trace->session.credit.owner,
                                     .device = submission->device,
                                     .program = &((gnpy_program *)program)->program,
                                     .arguments = PySequence_Fast_ITEMS(arrays),
                                     .numbers = numbers,
                                     .number_count = count,
                                     .outs = submission->outs,
                                     .apart = apart,
                                     .calls_scipy = ((gnpy_program *)program)->calls_scipy,
                                     .uploaded = submission->uploaded,
                                     .ran_on = &submission->trace->session.last_device},
                     program);
    }
    if (numbers != room) {
        PyMem_Free(numbers);
    }
    Py_XDECREF(arrays);
    Py_XDECREF(program);
    return answer;
}

PyObject *gntr_run(const gntr_submission *submission) {
    PyObject *results = submit(submission, false, execute);
    return results || PyErr_Occurred() ? results : submit(submission, true, execute);
}

PyObject *gntr_foresee(const gntr_submission *submission) {
    return submit(submission, false, foresee);
}

// One program's results are new arrays that can be written, and that share no memory.
static bool is_only_returned(const gntr_value *root, PyObject *const *results, int count) {
    const gntr_value *returned = NULL;
    for (int i = 0; i < count; i++) {
        const gntr_value *value = (gntr_value *)results[i];
        if (value == root || value->base == root) {
            if (value->is_read_only || (returned && !root->is_scalar)) {
                return false;
            }
            returned = value;
        }
    }
    if (!returned) {
        return root->is_scalar &&
               gntr_head_of(&root->trace->record, root->memory.node).kind == GNTR_SCALAR;
    }
    return returned == root ? root->memory.views == 0 : Py_REFCNT(root) == 1;
}

// A program could give that only as a copy, where a store can give a view.
static bool is_reversed(const gntr_value *value) {
    bool is = false;
    for (int axis = 0; value->base && axis < value->view.rank; axis++) {
        is |= value->view.stride[axis] < 0 && value->view.shape[axis] > 1;
    }
    return is && gn_view_size(&value->view) == gn_view_size(&value->base->view);
}

bool gntr_has_reversed(PyObject *const *results, int count) {
    bool has = false;
    for (int i = 0; i < count; i++) {
        has |= is_reversed((gntr_value *)results[i]);
    }
    return has;
}

bool gntr_is_only(const gntr_trace *trace, PyObject *const *results, int count) {
    bool is = trace->session.is_plain;
    for (int i = 0; is && i < count; i++) {
        gntr_value *value = (gntr_value *)results[i];
        is = gntr_is_value(results[i]) && value->trace == trace;
        // An array that is there already needs no copy, and may be known under other names.
        is = is && gntr_root_of(value)->memory.node >= 0;
    }
    for (const gntr_value *root = trace->session.pending; is && root; root = root->memory.next) {
        is = is_only_returned(root, results, count);
    }
    return is;
}
