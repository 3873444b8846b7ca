#include "python/dtype.h"

#define ROW(NAME, name, kind, size) {#name, kind, NPY_##NAME},
static const struct {
    const char *name;
    char kind;
    int number;
} dtypes[] = {GN_DTYPE_TABLE(ROW) GN_COMPLEX_TABLE(ROW)};
#undef ROW

static const char *way_out(const PyArray_Descr *descriptor) {
    switch (descriptor->kind) {
    case 'f':
        return "Convert it with .astype(np.float32) or .astype(np.float64).";
    case 'c':
        return "Convert it with .astype(np.complex128).";
    case 'm':
    case 'M':
        return "Work on .astype(np.int64), after dropping any NaT.";
    case 'V':
        return "Pass one field, or convert it with .astype(np.float64).";
    default:
        return "Convert it with .astype(np.float64), if it holds numbers.";
    }
}

bool gnpy_dtype_from(PyArray_Descr *descriptor, gn_dtype *dtype) {
    // Other libraries' dtypes, such as bfloat16, may reuse a kind and a size.
    const bool built_in = descriptor->type_num < NPY_NTYPES_LEGACY;
    for (int i = GN_DTYPES - 1; built_in && i >= 0; i--) {
        if (descriptor->kind == dtypes[i].kind &&
            PyDataType_ELSIZE(descriptor) == gn_dtype_size((gn_dtype)i)) {
            *dtype = (gn_dtype)i;
            return true;
        }
    }
    PyErr_Format(PyExc_TypeError,
                 "gpunum does not support dtype %S; it takes bool, int8 to int64, uint8 to uint64, "
                 "float32, float64, complex64 and complex128. %s",
                 descriptor, way_out(descriptor));
    return false;
}

bool gnpy_parse_dtype(PyObject *argument, gn_dtype *dtype) {
    PyArray_Descr *descriptor = NULL;
    const bool ok = PyArray_DescrConverter2(argument, &descriptor) &&
                    (!descriptor || gnpy_dtype_from(descriptor, dtype));
    Py_XDECREF(descriptor);
    return ok;
}

int gnpy_dtype_converter(PyObject *argument, gn_dtype *dtype) {
    return gnpy_parse_dtype(argument, dtype);
}

PyArray_Descr *gnpy_descriptor(gn_dtype dtype) {
    return PyArray_DescrFromType(dtypes[dtype].number);
}

const char *gnpy_dtype_name(gn_dtype dtype) {
    return dtypes[dtype].name;
}

bool gnpy_can_cast(gn_dtype from, gn_dtype to, NPY_CASTING rule) {
    if (from == to) {
        return true;
    }
    PyArray_Descr *source = gnpy_descriptor(from);
    PyArray_Descr *target = gnpy_descriptor(to);
    const bool can = PyArray_CanCastTypeTo(source, target, rule);
    Py_DECREF(source);
    Py_DECREF(target);
    return can;
}

// The first of these that holds both is NumPy's choice.
gn_dtype gnpy_promote(gn_dtype a, gn_dtype b) {
    static const gn_dtype rising[] = {GN_BOOL,  GN_INT8,   GN_UINT8, GN_INT16,  GN_UINT16,
                                      GN_INT32, GN_UINT32, GN_INT64, GN_UINT64, GN_FLOAT32};
    if (a == b) {
        return a;
    }
    for (size_t i = 0; i < Py_ARRAY_LENGTH(rising); i++) {
        const int number = dtypes[rising[i]].number;
        if (PyArray_CanCastSafely(dtypes[a].number, number) &&
            PyArray_CanCastSafely(dtypes[b].number, number)) {
            return rising[i];
        }
    }
    return GN_FLOAT64;
}

bool gnpy_check_cast(const char *job, const char *what, gn_dtype from, gn_dtype to) {
    if (gnpy_can_cast(from, to, NPY_SAME_KIND_CASTING)) {
        return true;
    }
    PyErr_Format(PyExc_TypeError,
                 "%s: cannot cast %s from %s to %s with casting rule 'same_kind'. Choose another "
                 "dtype, or convert with .astype.",
                 job, what, dtypes[from].name, dtypes[to].name);
    return false;
}
