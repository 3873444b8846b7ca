#include "python/by_value.h"

#include "python/interrupts.h"

#include <numpy/arrayscalars.h>

static bool refuse_type(const gnpy_parameter *parameter, const char *wanted, PyObject *argument) {
    return gnpy_refuse(parameter, PyExc_TypeError, "takes %s, not %s", wanted,
                       Py_TYPE(argument)->tp_name);
}

static bool refuse_range(const gnpy_parameter *parameter, char code, PyObject *number) {
    // Python refuses to print an integer of thousands of digits.
    gnpy_ignore_failure();
    PyObject *text = PyObject_Str(number);
    gnpy_refuse(parameter, PyExc_OverflowError, "cannot hold %V: it does not fit %s", text,
                "that number", gnpy_code_name(code));
    Py_XDECREF(text);
    return false;
}

static bool is_real(PyObject *object) {
    return PyFloat_Check(object) || PyLong_Check(object) || PyArray_IsScalar(object, Floating) ||
           PyArray_IsScalar(object, Integer) || PyArray_IsScalar(object, Bool);
}

// Rounding is expected of a float. Becoming infinite, or zero, is not.
static bool store_float(char code, double value, char *slot) {
    if (code == 'd') {
        memcpy(slot, &value, sizeof value);
        return true;
    }
    const bool half = code == 'e';
    if ((half ? PyFloat_Pack2 : PyFloat_Pack4)(value, slot, PY_LITTLE_ENDIAN) < 0) {
        return false;
    }
    return value == 0 || (half ? PyFloat_Unpack2 : PyFloat_Unpack4)(slot, PY_LITTLE_ENDIAN) != 0;
}

static bool pass_float(const gnpy_parameter *parameter, PyObject *argument, char *slot) {
    if (!is_real(argument)) {
        return refuse_type(parameter, "a real number", argument);
    }
    const double value = PyFloat_AsDouble(argument);
    return (!PyErr_Occurred() && store_float(*parameter->fields, value, slot)) ||
           refuse_range(parameter, *parameter->fields, argument);
}

static bool pass_complex(const gnpy_parameter *parameter, PyObject *argument, char *slot) {
    const char code = *parameter->fields;
    const Py_complex value = PyComplex_AsCComplex(argument);
    return (!PyErr_Occurred() && store_float(code, value.real, slot) &&
            store_float(code, value.imag, slot + gnpy_code_bytes(code))) ||
           refuse_range(parameter, code, argument);
}

static bool store_integer(char code, PyObject *integer, char *slot) {
    const int spare_bits = 64 - (code == '?' ? 1 : 8 * gnpy_code_bytes(code));
    uint64_t bits = 0;
    bool fits = false;
    if (strchr("?BHIQ", code)) {
        bits = PyLong_AsUnsignedLongLong(integer);
        fits = bits <= UINT64_MAX >> spare_bits;
    } else {
        const int64_t value = PyLong_AsLongLong(integer);
        fits = value >= INT64_MIN >> spare_bits && value <= INT64_MAX >> spare_bits;
        bits = (uint64_t)value;
    }
    memcpy(slot, &bits, (size_t)gnpy_code_bytes(code)); // CUDA's hosts are little-endian
    return fits && !PyErr_Occurred();
}

static bool pass_integer(const gnpy_parameter *parameter, PyObject *argument, char *slot) {
    const char code = *parameter->fields;
    if (code == 'c' && PyBytes_Check(argument) && PyBytes_GET_SIZE(argument) == 1) {
        *slot = *PyBytes_AS_STRING(argument);
        return true;
    }
    PyObject *integer = PyArray_IsScalar(argument, Bool)
                            ? PyLong_FromLong(PyArrayScalar_VAL(argument, Bool))
                            : PyNumber_Index(argument);
    if (!integer) {
        return refuse_type(parameter, code == '?' ? "a bool" : "an integer", argument);
    }
    const bool ok = store_integer(code, integer, slot) || refuse_range(parameter, code, integer);
    Py_DECREF(integer);
    return ok;
}

static bool pass_number(const gnpy_parameter *parameter, PyObject *argument, char *slot) {
    const bool is_dense =
        PyArray_CheckExact(argument) && PyArray_NDIM((PyArrayObject *)argument) == 0;
    PyObject *number =
        is_dense ? PyArray_Return((PyArrayObject *)Py_NewRef(argument)) : Py_NewRef(argument);
    const bool ok =
        number && (strchr("efd", *parameter->fields) ? pass_float(parameter, number, slot)
                                                     : pass_integer(parameter, number, slot));
    Py_XDECREF(number);
    return ok;
}

static bool pass_bytes(const gnpy_parameter *parameter, PyObject *argument, char *slot) {
    PyArrayObject *array =
        (PyArrayObject *)PyArray_FROM_OF(argument, NPY_ARRAY_C_CONTIGUOUS | NPY_ARRAY_NOTSWAPPED);
    if (!array) {
        return false;
    }
    const Py_ssize_t bytes = PyArray_NBYTES(array);
    bool ok = gnpy_check_elements(parameter, PyArray_DESCR(array), bytes);
    if (ok && parameter->bytes && bytes != parameter->bytes) {
        ok = gnpy_refuse(parameter, PyExc_TypeError,
                         "takes one value of %d bytes, and the %S given has %zd", parameter->bytes,
                         PyArray_DESCR(array), bytes);
    }
    if (ok) {
        memcpy(slot, PyArray_DATA(array), (size_t)parameter->bytes);
    }
    Py_DECREF(array);
    return ok;
}

bool gnpy_pass_by_value(const gnpy_parameter *parameter, PyObject *argument, char *slot) {
    if (parameter->kind == GN_TYPE_NUMBER) {
        return pass_number(parameter, argument, slot);
    }
    const bool two_floats = !strcmp(parameter->fields, "ff") || !strcmp(parameter->fields, "dd");
    if (two_floats && (PyComplex_Check(argument) || PyArray_IsScalar(argument, ComplexFloating))) {
        return pass_complex(parameter, argument, slot);
    }
    if (PyArray_IsScalar(argument, Generic) || PyArray_CheckExact(argument)) {
        return pass_bytes(parameter, argument, slot);
    }
    if (*parameter->fields) {
        return refuse_type(parameter, "a structured NumPy scalar", argument);
    }
    return gnpy_refuse(parameter, PyExc_TypeError,
                       "has a type that gpunum cannot see into, so a Python %s is ambiguous. Pass "
                       "a NumPy scalar, or give the types, as in module.kernel(name, "
                       "signature=\"const float*, float, int\").",
                       Py_TYPE(argument)->tp_name);
}
