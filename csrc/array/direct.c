#include "array/direct.h"

#include "session/materialise.h"
#include "session/rounds.h"

static bool stays_direct(gntr_trace *trace, int64_t elements) {
    return !trace->session.token ||
           (gntr_note_direct(trace, elements) && trace->session.rounds.is_direct);
}

static PyObject *on_host(gntr_value *value, gntr_access access) {
    const gntr_store *store = gntr_root_of(value)->memory.store;
    // NOLINTNEXTLINE(clang-analyzer-core.NullDereference): every value has a trace.
    const bool is_running = value->trace->session.token;
    const bool stays_on_gpu = is_running && store && store->is_pinned && store->copy[GNTR_GPU];
    return value->is_weak || stays_on_gpu ? NULL : gntr_materialise(value, access);
}

PyObject *gntr_direct_ufunc(PyObject *ufunc, PyObject *const *operands, int count,
                            PyObject *target) {
    gntr_trace *trace = NULL;
    int64_t elements = 2;
    for (int i = 0; i < count; i++) {
        if (gntr_is_value(operands[i])) {
            const gntr_value *value = (gntr_value *)operands[i];
            if ((trace && value->trace != trace) || value->is_scalar) {
                return NULL;
            }
            trace = value->trace;
            elements = gn_max(elements, gn_view_size(&value->view));
        } else if (!PyArray_CheckExact(operands[i]) && !PyArray_IsAnyScalar(operands[i])) {
            return NULL;
        }
    }
    if (!trace || (target && !gntr_is_value(target)) || !stays_direct(trace, elements)) {
        return NULL;
    }
    PyObject *real[3] = {NULL, NULL, NULL};
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        real[i] = gntr_is_value(operands[i])
                      ? on_host((gntr_value *)operands[i], target && i == 0 ? GNTR_LEND : GNTR_READ)
                      : Py_NewRef(operands[i]);
        ok = real[i] != NULL;
    }
    PyObject *arguments[3] = {real[0], real[1], NULL};
    arguments[count] = real[0];
    PyObject *result =
        ok ? PyObject_Vectorcall(ufunc, arguments, count + (target != NULL), NULL) : NULL;
    Py_XDECREF(real[0]);
    Py_XDECREF(real[1]);
    if (result && target) {
        Py_SETREF(result, Py_NewRef(target));
    }
    return result;
}

bool gntr_is_unwritten_on_gpu(gntr_value *value) {
    const gntr_store *store = gntr_root_of(value)->memory.store;
    return store && store->home && store->home == store->copy[GNTR_GPU] &&
           value->trace->session.token;
}

static PyObject *part_on_host(gntr_value *value, PyObject *key, gntr_access access) {
    PyObject *array = on_host(value, access);
    PyObject *part = array ? PyObject_GetItem(array, key) : NULL;
    Py_XDECREF(array);
    return part;
}

PyObject *gntr_direct_subscript(gntr_value *value, PyObject *key) {
    const bool is_spared = gntr_is_unwritten_on_gpu(value);
    PyObject *part = part_on_host(value, key, is_spared ? GNTR_READ : GNTR_LEND);
    if (is_spared && part && PyArray_Check(part)) {
        Py_SETREF(part, part_on_host(value, key, GNTR_LEND));
    }
    const int64_t elements = part && PyArray_Check(part) ? PyArray_SIZE((PyArrayObject *)part) : 2;
    if (part && !stays_direct(value->trace, elements)) {
        Py_CLEAR(part);
    }
    return part;
}

PyObject *gntr_direct_assign(gntr_value *value, PyObject *key, PyObject *source) {
    const bool is_element = PyArray_IsAnyScalar(source);
    if (value->is_scalar || !stays_direct(value->trace, is_element ? 1 : 2)) {
        return NULL;
    }
    PyObject *real =
        gntr_is_value(source) ? on_host((gntr_value *)source, GNTR_READ) : Py_NewRef(source);
    PyObject *array = real ? on_host(value, GNTR_LEND) : NULL;
    const bool ok = array && PyObject_SetItem(array, key, real) == 0;
    Py_XDECREF(array);
    Py_XDECREF(real);
    return ok ? Py_NewRef(Py_None) : NULL;
}
