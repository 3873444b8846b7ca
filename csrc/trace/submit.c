#include "trace/submit.h"

#include "python/array.h"
#include "python/device_array.h"
#include "python/hooks.h"
#include "python/program.h"
#include "trace/number.h"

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
        gn_common_order((const gn_view *[]){&layout.view}, 1, layout.view.rank, &order);
        gn_view_pack(&layout.view, &order);
    }
    gntr_node node;
    gntr_node_begin(&node, GNTR_RESULT, &layout.view, 1, is_given ? GNTR_GIVEN : GNTR_NEW);
    gntr_node_add(&node, value->node);
    for (int axis = 0; axis < layout.view.rank; axis++) {
        gntr_node_add(&node, layout.view.stride[axis]);
    }
    return gntr_append(&submission->trace->nodes, &node, node.head.length) >= 0;
}

PyObject *gntr_key_of_record(const gntr_trace *trace) {
    const gntr_table *nodes = &trace->nodes;
    PyObject *words = PyBytes_FromStringAndSize((const char *)nodes->words,
                                                nodes->used * (Py_ssize_t)sizeof *nodes->words);
    PyObject *details = NULL;
    if (words) {
        details = trace->details ? PySequence_Tuple(trace->details) : PyTuple_New(0);
    }
    PyObject *arrays = details ? PyLong_FromSsize_t(PyList_GET_SIZE(trace->arrays)) : NULL;
    PyObject *key =
        arrays ? PyTuple_Pack(4, words, details, arrays, trace->fastmath ? Py_True : Py_False)
               : NULL;
    Py_XDECREF(words);
    Py_XDECREF(details);
    Py_XDECREF(arrays);
    return key;
}

// The results follow the nodes only while their words are copied.
PyObject *gntr_key(const gntr_submission *submission, bool apart) {
    bool ok = true;
    for (int i = 0; ok && i < submission->count; i++) {
        gntr_value *value = gntr_value_in(submission->trace, submission->results[i]);
        ok = value && gntr_node_of(value) >= 0;
    }
    gntr_table *nodes = &submission->trace->nodes;
    const int64_t used = nodes->used;
    for (int i = 0; ok && i < submission->count; i++) {
        ok = append_result(submission, i, apart);
    }
    PyObject *key = ok ? gntr_key_of_record(submission->trace) : NULL;
    nodes->used = used;
    return key;
}

PyObject *gntr_program(const gntr_submission *submission, bool apart) {
    PyObject *finder = gnpy_hook(GNPY_PROGRAM);
    PyObject *key = finder ? gntr_key(submission, apart) : NULL;
    PyObject *program = key ? PyObject_Call(finder, key, NULL) : NULL;
    Py_XDECREF(key);
    return program;
}

// A tuple, so that they stay while the GIL is released.
static PyObject *arrays_of(const gntr_submission *submission) {
    PyObject *arrays = PyList_AsTuple(submission->trace->arrays);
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

typedef struct {
    gnpy_request request;
    PyObject *arrays;
    gn_bits *numbers;
    gn_bits room[FEW_NUMBERS];
} call;

// Whether or not it succeeds, `now` must then be ended.
static bool begin(call *now, const gntr_submission *submission, PyObject *object, bool apart) {
    const gntr_trace *trace = submission->trace;
    const int count = gntr_number_count(&trace->numbers);
    now->numbers = count <= FEW_NUMBERS ? now->room : PyMem_New(gn_bits, count);
    now->arrays = NULL;
    if (!now->numbers) {
        PyErr_NoMemory();
        return false;
    }
    if (!gntr_gather_numbers(&trace->numbers, submission->given, now->numbers)) {
        return false;
    }
    now->arrays = arrays_of(submission);
    const char *name = now->arrays ? PyUnicode_AsUTF8(trace->name) : NULL;
    if (!name) {
        return false;
    }
    gnpy_program *program = Py_IS_TYPE(object, &gnpy_program_type) ? (gnpy_program *)object : NULL;
    if (!program || program->program.arguments != PyTuple_GET_SIZE(now->arrays) ||
        (submission->outs && program->program.results != submission->count)) {
        PyErr_SetString(PyExc_ValueError, "the program was made for another trace");
        return false;
    }
    now->request = (gnpy_request){.name = name,
                                  .device = submission->device,
                                  .program = &program->program,
                                  .arguments = PySequence_Fast_ITEMS(now->arrays),
                                  .numbers = now->numbers,
                                  .number_count = count,
                                  .outs = submission->outs,
                                  .apart = apart,
                                  .calls_scipy = program->calls_scipy,
                                  .uploaded = submission->uploaded};
    return true;
}

static void end(call *now) {
    if (now->numbers != now->room) {
        PyMem_Free(now->numbers);
    }
    Py_XDECREF(now->arrays);
}

// NULL with no exception if the outs must be kept apart.
static PyObject *attempt(const gntr_submission *submission, PyObject *program, bool apart) {
    call now;
    PyObject *results =
        begin(&now, submission, program, apart) ? PyTuple_New(now.request.program->results) : NULL;
    if (results && gnpy_execute(&now.request, PySequence_Fast_ITEMS(results)) != GNPY_DONE) {
        Py_CLEAR(results);
    }
    end(&now);
    return results;
}

PyObject *gntr_run_program(const gntr_submission *submission, PyObject *program) {
    return attempt(submission, program, false);
}

static PyObject *find_and_attempt(const gntr_submission *submission, bool apart) {
    PyObject *program = gntr_program(submission, apart);
    PyObject *results = program ? attempt(submission, program, apart) : NULL;
    Py_XDECREF(program);
    return results;
}

PyObject *gntr_run(const gntr_submission *submission) {
    PyObject *results = find_and_attempt(submission, false);
    return results || PyErr_Occurred() ? results : find_and_attempt(submission, true);
}

PyObject *gntr_foresee(const gntr_submission *submission, PyObject *program) {
    call now;
    PyObject *answer = begin(&now, submission, program, false) ? gnpy_foresee(&now.request) : NULL;
    end(&now);
    return answer;
}
