#include "array/eager.h"

#include "array/elementwise.h"
#include "python/copy.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "session/submit.h"
#include "session/trace.h"

static bool is_array(PyObject *operand) {
    return gnpy_is_device_array(operand) ||
           (PyArray_CheckExact(operand) && !PyArray_IsZeroDim(operand));
}

// A new reference: a value for an array, and anything else as it is.
static PyObject *traced(gntr_trace *trace, PyObject *operand) {
    return is_array(operand) ? (PyObject *)gntr_value_of_array(trace, operand, GNTR_ARGUMENT)
                             : Py_NewRef(operand);
}

static PyObject *run(gntr_value *value, PyObject *target) {
    gnpy_device_array *array = (gnpy_device_array *)target;
    if (target && (!gn_broadcasts_to(&value->view, &array->view) ||
                   !gnpy_device_array_check_writable(array))) {
        return NULL;
    }
    PyObject *results = gntr_run(&(gntr_submission){.trace = value->trace,
                                                    .count = 1,
                                                    .results = (PyObject *[]){(PyObject *)value},
                                                    .outs = target ? &target : NULL,
                                                    .device = Py_None});
    PyObject *result = results ? Py_NewRef(PyTuple_GET_ITEM(results, 0)) : NULL;
    Py_XDECREF(results);
    return result;
}

PyObject *gntr_eager_ufunc(PyObject *ufunc, PyObject *name, PyObject *const *operands, int count,
                           PyObject *target) {
    gntr_trace *trace = gntr_trace_new(name, GNTR_EAGER);
    PyObject *values[] = {trace ? traced(trace, operands[0]) : NULL, NULL};
    if (values[0] && count == 2) {
        values[1] = operands[1] == operands[0] ? Py_NewRef(values[0]) : traced(trace, operands[1]);
    }
    gntr_value *value = values[count - 1] ? gntr_record_ufunc(trace, ufunc, values, count) : NULL;
    const bool fits = value && (!target || gnpy_can_cast(value->view.dtype,
                                                         ((gnpy_device_array *)target)->view.dtype,
                                                         NPY_SAME_KIND_CASTING));
    PyObject *result = fits ? run(value, target) : NULL;
    Py_XDECREF(value);
    Py_XDECREF(values[0]);
    Py_XDECREF(values[1]);
    Py_XDECREF(trace);
    return result;
}

static PyObject *view_of(PyObject *array, const gntr_indexed *part) {
    return gnpy_device_array_view((gnpy_device_array *)array, part->offset, part->view.rank,
                                  part->view.shape, part->view.stride);
}

PyObject *gntr_eager_part(PyObject *array, const gntr_indexed *part) {
    PyObject *view = view_of(array, part);
    if (view && part->is_element) {
        Py_SETREF(view, gnpy_to_host(view, "getitem"));
        return view ? PyArray_Return((PyArrayObject *)view) : NULL;
    }
    return view;
}

// Python ends `d[i] += x` by assigning the view to itself.
static bool is_same(PyObject *value, const gnpy_device_array *target) {
    if (!gnpy_is_device_array(value)) {
        return false;
    }
    const gn_view *a = &((gnpy_device_array *)value)->view;
    const gn_view *b = &target->view;
    return !target->read_only && a->data == b->data && a->dtype == b->dtype && gn_same_layout(a, b);
}

PyObject *gntr_eager_assign(PyObject *array, const gntr_indexed *part, PyObject *value) {
    static PyObject *name;
    name = name ? name : PyUnicode_InternFromString("setitem");
    PyObject *target = name ? view_of(array, part) : NULL;
    if (target && is_same(value, (gnpy_device_array *)target)) {
        Py_DECREF(target);
        Py_RETURN_NONE;
    }
    gntr_trace *trace = target ? gntr_trace_new(name, GNTR_EAGER) : NULL;
    gntr_value *source = NULL;
    if (trace) {
        source = is_array(value) ? gntr_value_of_array(trace, value, GNTR_ARGUMENT)
                                 : gntr_value_assigned(trace, value, part->view.dtype);
    }
    // Python warns before it drops an imaginary part.
    const bool fits =
        source && gn_is_complex(source->view.dtype) <= gn_is_complex(part->view.dtype);
    PyObject *result = fits ? run(source, target) : NULL;
    if (result) {
        Py_SETREF(result, Py_NewRef(Py_None));
    }
    Py_XDECREF(source);
    Py_XDECREF(trace);
    Py_XDECREF(target);
    return result;
}
