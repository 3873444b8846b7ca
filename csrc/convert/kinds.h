// What converted code needs to know of a thing, to tell what can touch an array's memory.
#pragma once

#include "session/value.h"

typedef enum {
    GNCV_ATOM,      // Python's or NumPy's own numbers, text, dtypes and classes
    GNCV_QUIET,     // it holds no array, though its methods may be given one: a path, a generator
    GNCV_CONTAINER, // a list, tuple, dict, set or deque
    GNCV_ITERATOR,  // one of Python's, which does nothing but pass on what it holds
    GNCV_OBJECT,    // anything may happen
    GNCV_FOREIGN, // another library's array. It is an object, unless it is an argument of the call
    GNCV_BARE,    // an ndarray that cannot be traced
    GNCV_ARRAY,   // an ndarray that can, or a DeviceArray
    GNCV_TRACED,  // a value or a selection; or a foreign array that is an argument
} gncv_kind;

static inline bool gncv_is_number(PyObject *thing) {
    return PyFloat_CheckExact(thing) || PyLong_CheckExact(thing);
}

// The usual atoms.
static inline bool gncv_is_plain(PyObject *thing) {
    return gncv_is_number(thing) || PyUnicode_CheckExact(thing) || thing == Py_None ||
           PyBool_Check(thing);
}

// Never GNCV_FOREIGN.
gncv_kind gncv_kind_of(PyObject *thing);
gncv_kind gncv_kind_of_type(PyTypeObject *type);

// A class that was remembered for good would keep its module's globals from being finalised, and so
// leave their files unflushed.
extern bool gncv_is_exiting;
void gncv_forget_types(void);

static inline bool gncv_is_array(gncv_kind kind) {
    return kind >= GNCV_BARE;
}

// Borrowed: our array for a foreign one that is an argument of the call; or NULL.
PyObject *gncv_borrowed(PyObject *thing);

// Whether it is one of the classes in `builtins` and `types` that are written in C.
bool gncv_is_pythons_own(const PyTypeObject *type);
// Whether it can be tested, compared and hashed with none of its class's code.
bool gncv_is_faceless(PyObject *thing);

// The interned string, which is made on first use. It is NULL only if memory is short.
#define GNCV_NAME(text)                                                                            \
    __extension__({                                                                                \
        static PyObject *name_;                                                                    \
        name_ ? name_ : (name_ = PyUnicode_InternFromString(text));                                \
    })

// Borrowed: what the class or one of its bases has under that name; or NULL, with no exception.
static inline PyObject *gncv_special(PyObject *thing, PyObject *name) {
    return name ? _PyType_Lookup(Py_TYPE(thing), name) : NULL;
}
