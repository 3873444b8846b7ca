#include "convert/attributes.h"

#include "convert/callees.h"
#include "convert/iteration.h"
#include "convert/steps.h"
#include "python/device_array.h"
#include "python/hooks.h"
#include "session/escapes.h"
#include "python/interrupts.h"

static bool is_one_of(PyObject *name, const char *words) {
    Py_ssize_t length = 0;
    const char *text = PyUnicode_IS_ASCII(name) ? PyUnicode_AsUTF8AndSize(name, &length) : "?";
    for (const char *at = length ? strstr(words, text) : NULL; at; at = strstr(at + 1, text)) {
        if ((at == words || at[-1] == ' ') && (at[length] == ' ' || !at[length])) {
            return true;
        }
    }
    return false;
}

// Whether getting it runs no code but Python's own, which reads no array.
static bool is_plain_descriptor(PyObject *descriptor) {
    PyTypeObject *type = Py_TYPE(descriptor);
    if (type == &PyGetSetDescr_Type) {
        return gncv_is_pythons_own(PyDescr_TYPE(descriptor)) ||
               is_one_of(PyDescr_NAME(descriptor), "__dict__ __weakref__") ||
               (PyDescr_TYPE(descriptor) == &PyArray_Type &&
                !is_one_of(PyDescr_NAME(descriptor), "T mT real imag"));
    }
    return type == &PyFunction_Type || type == &PyMemberDescr_Type || !type->tp_descr_get ||
           (!PyType_IsSubtype(type, &PyProperty_Type) &&
            !PyFunction_Check(gncv_special(descriptor, GNCV_NAME("__get__"))));
}

// `part` is a property's "fget" or "fset", or NULL to delete. `special` is any descriptor's method.
static PyObject *call_descriptor(PyObject *descriptor, PyObject *part, PyObject *special,
                                 PyObject *const *arguments, int count) {
    PyObject *function = part && Py_IS_TYPE(descriptor, &PyProperty_Type)
                             ? PyObject_GetAttr(descriptor, part)
                             : Py_NewRef(Py_None);
    PyObject *result = NULL;
    if (function == Py_None) {
        PyObject *all[] = {descriptor, arguments[0],
                           count > 1 ? arguments[1] : (PyObject *)Py_TYPE(arguments[0])};
        PyObject *method = gncv_special(descriptor, special);
        result = method ? gncv_invoke_special(method, all, part ? 3 : 2)
                        : PyErr_Format(PyExc_AttributeError, "%U", special);
    } else if (function) {
        result = gncv_invoke(function, arguments, count);
    }
    Py_XDECREF(function);
    return result;
}

static PyObject *get_by(PyObject *descriptor, PyObject *thing) {
    Py_INCREF(descriptor);
    PyObject *result =
        call_descriptor(descriptor, GNCV_NAME("fget"), GNCV_NAME("__get__"), &thing, 1);
    Py_DECREF(descriptor);
    return result;
}

static bool is_numpys_flags(PyObject *thing) {
    return strcmp(Py_TYPE(thing)->tp_name, "numpy._core.multiarray.flagsobj") == 0;
}

PyObject *gncv_own_attribute(PyObject *thing, PyObject *name) {
    PyObject *descriptor = _PyType_Lookup(Py_TYPE(thing), name);
    if (!descriptor || is_plain_descriptor(descriptor) || !gntr_converted() ||
        gncv_kind_of(thing) != GNCV_OBJECT || is_numpys_flags(thing)) {
        return PyObject_GenericGetAttr(thing, name);
    }
    PyObject *own = Py_TYPE(descriptor)->tp_descr_set ? NULL : PyObject_GenericGetDict(thing, NULL);
    gnpy_ignore_failure();
    PyObject *found = own ? Py_XNewRef(PyDict_GetItem(own, name)) : NULL;
    Py_XDECREF(own);
    return found ? found : get_by(descriptor, thing);
}

static PyObject *attribute_of_super(PyObject *thing, PyObject *name) {
    PyObject *self = PyObject_GetAttr(thing, GNCV_NAME("__self__"));
    PyObject *after = self ? PyObject_GetAttr(thing, GNCV_NAME("__thisclass__")) : NULL;
    PyObject *bases = after && !PyType_Check(self) ? Py_TYPE(self)->tp_mro : NULL;
    PyObject *descriptor = NULL;
    bool is_past = false;
    for (Py_ssize_t i = 0; bases && !descriptor && i < PyTuple_GET_SIZE(bases); i++) {
        PyTypeObject *base = (PyTypeObject *)PyTuple_GET_ITEM(bases, i);
        descriptor = is_past && base->tp_dict ? PyDict_GetItem(base->tp_dict, name) : NULL;
        is_past |= (PyObject *)base == after;
    }
    PyObject *result = NULL;
    if (after) {
        result = descriptor && !is_plain_descriptor(descriptor) ? get_by(descriptor, self)
                                                                : PyObject_GetAttr(thing, name);
    }
    Py_XDECREF(after);
    Py_XDECREF(self);
    return result;
}

static PyObject *attribute_of_object(PyObject *thing, PyObject *name) {
    if (Py_IS_TYPE(thing, &PySuper_Type)) {
        return attribute_of_super(thing, name);
    }
    if (gncv_is_pythons_own(Py_TYPE(thing)) || PyModule_Check(thing)) {
        return PyObject_GetAttr(thing, name);
    }
    PyObject *const both[] = {thing, name};
    PyObject *get = gncv_special(thing, GNCV_NAME("__getattribute__"));
    const bool is_generic =
        Py_IS_TYPE(get, &PyWrapperDescr_Type) &&
        ((PyWrapperDescrObject *)get)->d_wrapped == (void *)PyObject_GenericGetAttr;
    PyObject *result =
        is_generic ? gncv_own_attribute(thing, name) : gncv_invoke_special(get, both, 2);
    if (result || !PyErr_ExceptionMatches(PyExc_AttributeError)) {
        return result;
    }
    const gnpy_exception raised = gnpy_set_aside(); // a lookup would clear it
    PyObject *otherwise = gncv_special(thing, GNCV_NAME("__getattr__"));
    gnpy_take_up(raised);
    if (!otherwise) {
        return NULL;
    }
    PyErr_Clear();
    return gncv_invoke_special(otherwise, both, 2);
}

static PyObject *built_in(const char *name) {
    PyObject *function = PyDict_GetItemString(PyEval_GetBuiltins(), name);
    return function ? function : PyErr_Format(PyExc_NameError, "name '%s' is not defined", name);
}

static PyObject *as_other_code(gntr_trace *trace, const char *function, PyObject *const *arguments,
                               int count) {
    PyObject *found = built_in(function);
    return found ? gncv_call_other(trace, &gncv_unknown, found, arguments, count, NULL) : NULL;
}

// A real array knows its own layout, and its methods are resolved when they are called.
static PyObject *attribute_of_any_array(gntr_trace *trace, PyObject *thing, PyObject *name) {
    PyObject *descriptor = _PyType_Lookup(&PyArray_Type, name);
    const bool is_method = descriptor && (Py_IS_TYPE(descriptor, &PyMethodDescr_Type) ||
                                          Py_IS_TYPE(descriptor, &PyWrapperDescr_Type));
    if (is_method && !PyArray_Check(thing)) {
        const bool has_own = gnpy_is_device_array(thing) && PyUnicode_READ_CHAR(name, 0) == '_';
        return has_own ? PyObject_GetAttr(thing, name) : PyMethod_New(descriptor, thing);
    }
    PyObject *const both[] = {thing, name};
    if (is_one_of(name, "flat data ctypes") &&
        (trace->mode == GNTR_EXPLAIN || !PyArray_Check(thing))) {
        return as_other_code(trace, "getattr", both, 2);
    }
    PyObject *real = gncv_identity(thing);
    if (PyArray_Check(real) &&
        (real == thing
             ? !is_one_of(name, "T mT real imag") || PyArray_ISBYTESWAPPED((PyArrayObject *)real)
             : is_one_of(name, "flags base") && trace->mode != GNTR_EXPLAIN)) {
        return PyObject_GetAttr(real, name);
    }
    const gncv_sight sight = gncv_look(trace, &thing, 1);
    if (sight.has_bare || gncv_is_for_numpy(&sight, 0) ||
        (gnpy_is_device_array(thing) &&
         (!descriptor || is_one_of(name, "shape dtype ndim size device")))) {
        return PyObject_GetAttr(thing, name);
    }
    PyObject *value = gncv_traced(trace, thing, GNCV_TARGET);
    PyObject *result = value ? PyObject_GetAttr(value, name) : NULL;
    Py_XDECREF(value);
    // It may be an np.memmap's, or one that only NumPy's own arrays and scalars have.
    if (!result && value && PyErr_ExceptionMatches(PyExc_AttributeError) &&
        (descriptor || gntr_is_value(thing) || PyUnicode_READ_CHAR(name, 0) != '_')) {
        PyErr_Clear();
        return as_other_code(trace, "getattr", both, 2);
    }
    return result;
}

// A value has the attributes of an array and of a scalar, but must show only its own kind's.
static PyObject *attribute_of_array(gntr_trace *trace, PyObject *thing, PyObject *name) {
    const gntr_value *given = gntr_is_value(thing) ? (gntr_value *)thing : NULL;
    PyObject *kind = given && given->is_scalar ? PyObject_GetAttr(thing, GNCV_NAME("__class__"))
                                               : Py_NewRef(&PyArray_Type);
    if (!kind) {
        return NULL;
    }
    const bool is_private = PyUnicode_GET_LENGTH(name) > 1 && PyUnicode_READ_CHAR(name, 0) == '_' &&
                            PyUnicode_READ_CHAR(name, 1) != '_';
    const bool is_missing = given && !is_private && !_PyType_Lookup((PyTypeObject *)kind, name);
    if (is_missing) {
        PyErr_Format(PyExc_AttributeError, "'%s' object has no attribute '%U'",
                     ((PyTypeObject *)kind)->tp_name, name);
    }
    Py_DECREF(kind);
    return is_missing ? NULL : attribute_of_any_array(trace, thing, name);
}

PyObject *gncv_attribute(PyObject *thing, PyObject *name) {
    PyTypeObject *type = Py_TYPE(thing);
    const bool is_generic = type->tp_getattro == PyObject_GenericGetAttr;
    PyObject *found = is_generic ? _PyType_Lookup(type, name) : NULL;
    const bool is_usual = !found || Py_IS_TYPE(found, &PyMemberDescr_Type) ||
                          (PyFunction_Check(found) && !gnpy_is_device_array(thing));
    if (type == &PyModule_Type || (is_generic && is_usual && !gntr_is_traced(thing) &&
                                   !(gntr_innermost && gntr_innermost->session.borrowed))) {
        return type->tp_getattro(thing, name);
    }
    gntr_trace *trace = gntr_converted();
    const gncv_kind kind = trace ? gncv_kind_of(thing) : GNCV_ATOM;
    if (gncv_is_array(kind)) {
        return attribute_of_array(trace, thing, name);
    }
    return kind == GNCV_OBJECT && type->tp_getattro ? attribute_of_object(thing, name)
                                                    : PyObject_GetAttr(thing, name);
}

PyObject *gncv_method(PyObject *thing, PyObject *name) {
    const bool has_no_dict = PyList_CheckExact(thing) || PyDict_CheckExact(thing) ||
                             PyUnicode_CheckExact(thing) || PyArray_CheckExact(thing);
    PyObject *descriptor = has_no_dict ? _PyType_Lookup(Py_TYPE(thing), name) : NULL;
    if (descriptor && Py_IS_TYPE(descriptor, &PyMethodDescr_Type)) {
        return gncv_resolve(descriptor, thing);
    }
    PyObject *function = gncv_attribute(thing, name);
    if (function) {
        Py_SETREF(function, gncv_resolve(function, NULL));
    }
    return function;
}

// A note would keep its holder alive, and so put off a finaliser.
static bool note(gntr_trace *trace, PyObject *holder, PyObject *name) {
    return gntr_note_key(trace, holder, name, true) &&
           (!Py_TYPE(holder)->tp_finalize || gncv_yield_all(trace));
}

static int store(gntr_trace *trace, PyObject *holder, PyObject *name, PyObject *value,
                 setattrofunc put) {
    const bool ok =
        gncv_before_store(trace, holder) &&
        (!value || !gntr_is_traced(value) || gntr_note_former(trace, holder, name, true)) &&
        put(holder, name, value) == 0 &&
        (!value || gncv_is_plain(value) || !gntr_may_hold_value(trace, value) ||
         note(trace, holder, name));
    return ok ? 0 : -1;
}

int gncv_set_own_attribute(PyObject *thing, PyObject *name, PyObject *value) {
    gntr_trace *trace = gntr_converted();
    if (!trace) {
        return PyObject_GenericSetAttr(thing, name, value);
    }
    PyObject *descriptor = _PyType_Lookup(Py_TYPE(thing), name);
    if (!descriptor || !Py_TYPE(descriptor)->tp_descr_set ||
        Py_IS_TYPE(descriptor, &PyMemberDescr_Type)) {
        return store(trace, thing, name, value, PyObject_GenericSetAttr);
    }
    Py_INCREF(descriptor);
    PyObject *const both[] = {thing, value};
    PyObject *done =
        value ? call_descriptor(descriptor, GNCV_NAME("fset"), GNCV_NAME("__set__"), both, 2)
              : call_descriptor(descriptor, NULL, GNCV_NAME("__delete__"), both, 1);
    Py_DECREF(descriptor);
    return gnpy_went_well(done) ? 0 : -1;
}

// What changes an array itself must happen to the real one, if there is one.
static int set_in_array(gntr_trace *trace, PyObject *thing, PyObject *name, PyObject *value) {
    PyObject *const all[] = {thing, name, value};
    const bool is_real = !gntr_is_traced(gncv_identity(thing));
    const gncv_sight sight = gncv_look(trace, (PyObject *[]){thing, value}, 2);
    if (sight.has_object || sight.has_bare ||
        !is_one_of(name, is_real ? "real imag" : "real imag shape")) {
        return gnpy_went_well(as_other_code(trace, "setattr", all, 3)) ? 0 : -1;
    }
    PyObject *target = gncv_traced(trace, thing, GNCV_TARGET);
    PyObject *source = target ? gncv_traced(trace, value, GNCV_ARGUMENT) : NULL;
    const int outcome = source ? PyObject_SetAttr(target, name, source) : -1;
    Py_XDECREF(source);
    Py_XDECREF(target);
    return outcome;
}

int gncv_set_attribute(PyObject *thing, PyObject *name, PyObject *value) {
    gntr_trace *trace = gntr_converted();
    PyTypeObject *type = Py_TYPE(thing);
    if (!trace || !type->tp_setattro) {
        return PyObject_SetAttr(thing, name, value);
    }
    if (value && gncv_is_plain(value) && type->tp_setattro == PyObject_GenericSetAttr &&
        !_PyType_Lookup(type, name) && !gntr_is_traced(thing)) {
        return gncv_before_store(trace, thing) ? PyObject_GenericSetAttr(thing, name, value) : -1;
    }
    if (value &&
        (PyArray_CheckExact(thing) || gntr_is_traced(thing) || gnpy_is_device_array(thing))) {
        return set_in_array(trace, thing, name, value);
    }
    if (type->tp_setattro == PyObject_GenericSetAttr) {
        return gncv_set_own_attribute(thing, name, value);
    }
    if (type->tp_setattro == PyType_Type.tp_setattro) {
        return store(trace, thing, name, value, type->tp_setattro);
    }
    PyObject *special =
        gncv_special(thing, value ? GNCV_NAME("__setattr__") : GNCV_NAME("__delattr__"));
    return gnpy_went_well(
               gncv_invoke_special(special, (PyObject *[]){thing, name, value}, value ? 3 : 2))
               ? 0
               : -1;
}
