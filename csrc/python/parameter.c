#include "python/parameter.h"

#include "python/interrupts.h"

static const char signature_tag[] = "gpunum.signature";

typedef struct {
    char code;
    char kind; // NumPy's
    int bytes;
    const char *name;
} number_type;

// The last two are plain char and a pointer.
static const number_type number_types[] = {
    {'?', 'b', 1, "bool"},    {'b', 'i', 1, "int8"},    {'h', 'i', 2, "int16"},
    {'i', 'i', 4, "int32"},   {'q', 'i', 8, "int64"},   {'B', 'u', 1, "uint8"},
    {'H', 'u', 2, "uint16"},  {'I', 'u', 4, "uint32"},  {'Q', 'u', 8, "uint64"},
    {'e', 'f', 2, "float16"}, {'f', 'f', 4, "float32"}, {'d', 'f', 8, "float64"},
    {'c', 'i', 1, "int8"},    {'P', 'u', 8, "uint64"},
};

static const number_type *type_with(char code) {
    const number_type *type = number_types;
    while (type->code != code && type->code != 'P') {
        type++;
    }
    return type;
}

int gnpy_code_bytes(char code) {
    return type_with(code)->bytes;
}

const char *gnpy_code_name(char code) {
    return type_with(code)->name;
}

bool gnpy_refuse(const gnpy_parameter *parameter, PyObject *type, const char *format, ...) {
    gnpy_ignore_failure();
    va_list arguments;
    va_start(arguments, format);
    PyObject *message = PyUnicode_FromFormatV(format, arguments);
    va_end(arguments);
    if (message) {
        PyErr_Format(type, "%s %U", parameter->label, message);
        Py_DECREF(message);
    }
    return false;
}

// Walks the numbers of a dtype beside those of a C type.
typedef struct {
    const char *next; // the codes that are still to be met
    int alignment;    // of the C type
    int64_t end;      // of the last number
} comparison;

static bool meet_number(comparison *state, char kind, int64_t bytes, int64_t offset) {
    if (!*state->next) {
        return false;
    }
    const number_type *wanted = type_with(*state->next++);
    // Neither of these has a sign that matters.
    const bool either_sign = wanted->code == 'c' || wanted->code == 'P';
    const bool same_kind = kind == wanted->kind || (either_sign && strchr("iuS", kind));
    const bool in_place =
        offset >= state->end && offset % (state->alignment < bytes ? state->alignment : bytes) == 0;
    state->end = offset + bytes;
    return same_kind && bytes == wanted->bytes && in_place;
}

static bool meet(comparison *state, PyArray_Descr *dtype, int64_t offset);

static bool meet_fields(comparison *state, PyArray_Descr *dtype, int64_t offset) {
    PyObject *names = PyDataType_NAMES(dtype);
    bool same = true;
    for (Py_ssize_t i = 0; same && i < PyTuple_GET_SIZE(names); i++) {
        PyObject *field = PyDict_GetItem(PyDataType_FIELDS(dtype), PyTuple_GET_ITEM(names, i));
        same = meet(state, (PyArray_Descr *)PyTuple_GET_ITEM(field, 0),
                    offset + PyLong_AsLongLong(PyTuple_GET_ITEM(field, 1)));
    }
    return same;
}

static bool meet(comparison *state, PyArray_Descr *dtype, int64_t offset) {
    if (PyDataType_HASFIELDS(dtype)) {
        return meet_fields(state, dtype, offset);
    }
    const int64_t bytes = PyDataType_ELSIZE(dtype);
    bool same = dtype->type_num < NPY_NTYPES_LEGACY;
    if (PyDataType_HASSUBARRAY(dtype)) {
        PyArray_Descr *element = PyDataType_SUBARRAY(dtype)->base;
        for (int64_t at = 0; same && at < bytes; at += PyDataType_ELSIZE(element)) {
            same = meet(state, element, offset + at);
        }
        return same;
    }
    const bool is_complex = dtype->kind == 'c';
    const int64_t part = dtype->kind == 'S' ? 1 : bytes >> is_complex;
    // Raw bytes among the fields are padding that was written out.
    for (int64_t at = 0; same && dtype->kind != 'V' && at < bytes; at += part) {
        same = meet_number(state, (char)(is_complex ? 'f' : dtype->kind), part, offset + at);
    }
    return same;
}

static bool has_fields(const char *fields, int alignment, PyArray_Descr *dtype) {
    comparison state = {fields, alignment ? alignment : 1, 0};
    return meet(&state, dtype, 0) && !*state.next;
}

// As float4 is: an array of its numbers then serves as an array of it.
static bool is_vector(const gnpy_parameter *parameter) {
    const char first[] = {parameter->fields[0], '\0'};
    const size_t count = strlen(parameter->fields);
    return count > 0 && strspn(parameter->fields, first) == count &&
           count * gnpy_code_bytes(*first) == (size_t)parameter->bytes;
}

static bool check_struct(const gnpy_parameter *parameter, PyArray_Descr *dtype, int64_t bytes) {
    const bool is_record = PyDataType_HASFIELDS(dtype);
    const char first[] = {parameter->fields[0], '\0'};
    const bool raw = !is_record && (dtype->kind == 'V' || dtype->type_num == NPY_UINT8);
    if (raw || (!is_record && is_vector(parameter) && has_fields(first, 0, dtype))) {
        return bytes % parameter->bytes == 0 ||
               gnpy_refuse(parameter, PyExc_TypeError,
                           "has elements of %d bytes, and the %lld bytes given are no whole number "
                           "of them",
                           parameter->bytes, (long long)bytes);
    }
    if (PyDataType_ELSIZE(dtype) != parameter->bytes) {
        return gnpy_refuse(parameter, PyExc_TypeError,
                           "is a struct of %d bytes, and the dtype %S has %zd. Give its fields in "
                           "a structured dtype, with align=True for C's padding.",
                           parameter->bytes, dtype, PyDataType_ELSIZE(dtype));
    }
    if (!*parameter->fields || has_fields(parameter->fields, parameter->alignment, dtype)) {
        return true;
    }
    return gnpy_refuse(parameter, PyExc_TypeError,
                       "is a struct whose numbers have the NumPy codes '%s', aligned as in C, and "
                       "the dtype %S differs. Correct it, and use align=True.",
                       parameter->fields, dtype);
}

bool gnpy_check_elements(const gnpy_parameter *parameter, PyArray_Descr *dtype, int64_t bytes) {
    if (PyDataType_REFCHK(dtype)) {
        return gnpy_refuse(parameter, PyExc_TypeError,
                           "cannot take the dtype %S, which holds Python objects. Convert it with "
                           ".astype.",
                           dtype);
    }
    if (parameter->kind == GN_TYPE_STRUCT && parameter->bytes) {
        return check_struct(parameter, dtype, bytes);
    }
    if (parameter->kind != GN_TYPE_NUMBER || (*parameter->fields == 'c' && dtype->kind == 'S') ||
        (PyDataType_ELSIZE(dtype) == parameter->bytes && has_fields(parameter->fields, 0, dtype))) {
        return true;
    }
    const char *wanted = gnpy_code_name(*parameter->fields);
    return gnpy_refuse(parameter, PyExc_TypeError,
                       "needs an array of %s, not of %S. Convert it with .astype(np.%s).", wanted,
                       dtype, wanted);
}

const gnpy_signature *gnpy_signature_in(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, signature_tag);
}

static void destroy_signature(PyObject *capsule) {
    PyMem_Free(PyCapsule_GetPointer(capsule, signature_tag));
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *make_signature(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gnpy_signature head;
    PyObject *rows = NULL;
    if (!PyArg_ParseTuple(arguments, "ssO!", &head.name, &head.text, &PyTuple_Type, &rows)) {
        return NULL;
    }
    head.count = (int)PyTuple_GET_SIZE(rows);
    gnpy_signature *signature = PyMem_Malloc(sizeof head + head.count * sizeof(gnpy_parameter));
    if (!signature) {
        return PyErr_NoMemory();
    }
    *signature = head;
    bool ok = true;
    for (int i = 0; ok && i < head.count; i++) {
        gnpy_parameter *each = &signature->parameter[i];
        ok = PyArg_ParseTuple(PyTuple_GET_ITEM(rows, i), "sppiiis", &each->label, &each->pointer,
                              &each->constant, &each->kind, &each->bytes, &each->alignment,
                              &each->fields);
    }
    PyObject *capsule = ok ? PyCapsule_New(signature, signature_tag, destroy_signature) : NULL;
    if (!capsule) {
        PyMem_Free(signature);
        return NULL;
    }
    PyCapsule_SetContext(capsule, Py_NewRef(arguments)); // which own the strings
    return capsule;
}

// The check of the first parameter, for a variable: (signature, dtype, bytes).
static PyObject *check_dtype(PyObject *Py_UNUSED(module), PyObject *arguments) {
    PyObject *capsule = NULL;
    PyArray_Descr *dtype = NULL;
    long long bytes = 0;
    const gnpy_signature *signature =
        PyArg_ParseTuple(arguments, "OO!L", &capsule, &PyArrayDescr_Type, &dtype, &bytes)
            ? gnpy_signature_in(capsule)
            : NULL;
    return signature && gnpy_check_elements(signature->parameter, dtype, bytes) ? Py_NewRef(Py_None)
                                                                                : NULL;
}

PyMethodDef gnpy_parameter_methods[] = {{"check_dtype", check_dtype, METH_VARARGS, NULL},
                                        {"make_signature", make_signature, METH_VARARGS, NULL},
                                        {NULL, NULL, 0, NULL}};
