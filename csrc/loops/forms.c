#include "loops/forms.h"

#include "convert/other.h"
#include "loops/blocks.h"
#include "python/device_array.h"

static bool read_axes(PyObject *numbers, int count, long *axes) {
    for (int i = 0; i < count && !PyErr_Occurred(); i++) {
        PyObject *number = PyTuple_GetItem(numbers, i);
        axes[i] = number ? PyLong_AsLong(number) : 0;
    }
    return !PyErr_Occurred();
}

static bool read_items(PyObject *types, int places, gnlp_form *form) {
    form->item = PyMem_Calloc(form->count + 1, sizeof *form->item);
    if (!form->item) {
        PyErr_NoMemory();
        return false;
    }
    bool ok = true;
    for (int i = 0; ok && i < form->count; i++) {
        ok = gnlp_read_type(PyTuple_GET_ITEM(types, i), places, &form->item[i]);
        form->words += form->item[i].words;
    }
    return ok;
}

static bool read_form(PyObject *record, int places, gnlp_form *form) {
    PyObject *dtype = NULL;
    PyObject *parts = NULL;
    PyObject *axes = NULL;
    if (!PyArg_ParseTuple(record, "iOOiO!O!", &form->kind, &form->object, &dtype, &form->number,
                          &PyTuple_Type, &parts, &PyTuple_Type, &axes)) {
        return false;
    }
    form->dtype = PyArray_DescrCheck(dtype) ? (PyArray_Descr *)dtype : NULL;
    form->count = (int)PyTuple_GET_SIZE(parts);
    const bool is_sound = form->kind == GNLP_ARRAY
                              ? form->dtype && form->count <= GNLP_MOST_RANK
                              : form->kind != GNLP_SAME || form->number < places;
    if (!is_sound) {
        PyErr_SetString(PyExc_ValueError, "a loop's form is not sound");
        return false;
    }
    if (form->kind == GNLP_ARRAY) {
        form->words = GNLP_AXES + 2 * form->count;
        return read_axes(parts, form->count, form->order) &&
               read_axes(axes, 2 * form->count, form->axes);
    }
    form->words =
        (form->kind == GNLP_OBJECT || form->kind == GNLP_CAPSULE) + 2 * (form->kind == GNLP_NUMBER);
    return form->kind != GNLP_TUPLE || read_items(parts, places, form);
}

bool gnlp_read_type(PyObject *record, int places, gnlp_type *type) {
    const Py_ssize_t count = PyTuple_Size(record);
    *type = (gnlp_type){.words = 1};
    type->form = count < 0 ? NULL : PyMem_Calloc(count + 1, sizeof *type->form);
    bool ok = type->form != NULL;
    if (!ok && count >= 0) {
        PyErr_NoMemory();
    }
    while (ok && type->count < count) {
        gnlp_form *form = &type->form[type->count];
        ok = read_form(PyTuple_GET_ITEM(record, type->count++), places, form);
        type->words += form->words;
    }
    return ok;
}

void gnlp_free_type(gnlp_type *type) {
    for (int i = 0; i < type->count; i++) {
        for (int j = 0; type->form[i].item && j < type->form[i].count; j++) {
            gnlp_free_type(&type->form[i].item[j]);
        }
        PyMem_Free(type->form[i].item);
    }
    PyMem_Free(type->form);
}

// From objects to words.

static bool is_plain(PyObject *object) {
    PyArrayObject *array = (PyArrayObject *)object;
    const int number = PyArray_TYPE(array);
    bool is = PyArray_NDIM(array) > 0 && PyArray_NDIM(array) <= GNLP_MOST_RANK &&
              PyArray_ISALIGNED(array) && PyArray_ISNOTSWAPPED(array) && number <= NPY_CDOUBLE &&
              number != NPY_LONGLONG && number != NPY_ULONGLONG && number != NPY_LONGDOUBLE;
    for (int axis = 0; is && axis < PyArray_NDIM(array); axis++) {
        is = PyArray_DIM(array, axis) >> GNLP_SMALL_BITS == 0;
    }
    return is;
}

// Perhaps, as after `as_strided`. NumPy then computes all of a result before it writes any.
static bool overlaps_itself(const gnlp_form *form, const gnlp_layout *array) {
    long reach = PyDataType_ELSIZE(form->dtype);
    bool does = false;
    bool is_empty = false;
    for (int i = form->count - 1; i >= 0; i--) {
        const long length = array->shape[form->order[i]];
        const long stride = labs(array->strides[form->order[i]]);
        does |= length > 1 && stride < reach;
        is_empty |= !length;
        reach += (length - 1) * stride;
    }
    return does && !is_empty;
}

bool gnlp_has_form(const gnlp_form *form, const gnlp_layout *array) {
    const int rank = form->count;
    bool has = array->type_number == form->dtype->type_num && array->rank == rank &&
               (!form->number || (array->is_writable && !overlaps_itself(form, array)));
    long before = LONG_MAX;
    for (int i = 0; has && i < rank; i++) {
        const int axis = (int)form->order[i];
        const long length = array->shape[axis];
        const long stride = array->strides[axis];
        has = (form->axes[axis] == GNLP_ANY || form->axes[axis] == length) &&
              (length < 2 ||
               ((form->axes[rank + axis] == GNLP_ANY || form->axes[rank + axis] == stride) &&
                labs(stride) <= before));
        before = length < 2 ? before : labs(stride);
    }
    return has;
}

static bool has_form(const gnlp_form *form, PyArrayObject *array) {
    const gnlp_layout layout = {PyArray_TYPE(array), PyArray_NDIM(array), PyArray_DIMS(array),
                                PyArray_STRIDES(array), PyArray_ISWRITEABLE(array)};
    return gnlp_has_form(form, &layout);
}

void gnlp_put_array(const gnlp_owner *owner, int rank, const long *shape, const long *strides,
                    long *words) {
    words[GNLP_DATA] = (long)owner->memory.data;
    words[GNLP_OWNER] = (long)owner;
    words[GNLP_VIEW] = 0;
    memcpy(words + GNLP_AXES, shape, rank * sizeof *words);
    memcpy(words + GNLP_AXES + rank, strides, rank * sizeof *words);
}

static int take_array(gnlp_border *border, const gnlp_form *form, PyObject *given, long *words) {
    PyObject *real = gncv_real_array(border->trace, given, form->number);
    if (!real || !PyArray_CheckExact(real) || !is_plain(real) ||
        !has_form(form, (PyArrayObject *)real)) {
        Py_XDECREF(real);
        return real ? false : -1;
    }
    gnlp_owner *owner = gnlp_new_owner(border, -1);
    if (!owner) {
        Py_DECREF(real);
        PyErr_NoMemory();
        return -1;
    }
    PyArrayObject *array = (PyArrayObject *)real;
    owner->array = real;
    owner->whole = Py_NewRef(gnpy_is_device_array(given) ? given : real);
    owner->memory.data = PyArray_DATA(array);
    gnlp_put_array(owner, form->count, PyArray_DIMS(array), PyArray_STRIDES(array), words);
    return true;
}

bool gnlp_take_number(const gnlp_form *form, PyObject *number, long *words) {
    if ((PyObject *)Py_TYPE(number) != form->object) {
        return false;
    }
    if (form->dtype) {
        PyArray_ScalarAsCtype(number, words);
    } else if (PyLong_Check(number)) {
        int overflows = 0;
        *words = PyLong_AsLongAndOverflow(number, &overflows);
        const long limit = 1L << GNLP_SMALL_BITS;
        return !overflows && (!form->number || (*words > -limit && *words < limit));
    } else if (PyFloat_Check(number)) {
        memcpy(words, &(double){PyFloat_AS_DOUBLE(number)}, sizeof(double));
    } else {
        const Py_complex parts = PyComplex_AsCComplex(number);
        memcpy(words, &parts, sizeof parts);
    }
    return true;
}

static int take_number(const gnlp_border *border, const gnlp_form *form, PyObject *given,
                       long *words) {
    if (!gntr_is_value(given) || ((gntr_value *)given)->view.rank > 0) {
        return gnlp_take_number(form, given, words);
    }
    PyObject *real = gncv_real_array(border->trace, given, false);
    const int has = real ? gnlp_take_number(form, real, words) : -1;
    Py_XDECREF(real);
    return has;
}

static int take_tuple(gnlp_border *border, const gnlp_form *form, PyObject *tuple, long *words) {
    int has = (PyObject *)Py_TYPE(tuple) == form->object && PyTuple_Check(tuple) &&
              PyTuple_GET_SIZE(tuple) == form->count;
    for (int i = 0; has > 0 && i < form->count; words += form->item[i++].words) {
        has = gnlp_take(border, &form->item[i], PyTuple_GET_ITEM(tuple, i), words);
    }
    return has;
}

static bool is_exactly(PyObject *wanted, PyObject *object) {
    return object == wanted || (Py_TYPE(object) == Py_TYPE(wanted) &&
                                (PyUnicode_CheckExact(object) || PyLong_CheckExact(object)) &&
                                PyObject_RichCompareBool(object, wanted, Py_EQ) > 0);
}

static int take_form(gnlp_border *border, const gnlp_form *form, PyObject *object, long *words) {
    switch (form->kind) {
    case GNLP_EXACT:
        return is_exactly(form->object, object);
    case GNLP_SAME:
        return object == border->objects[form->number];
    case GNLP_ODD:
        return PyArray_CheckExact(object) && !is_plain(object);
    case GNLP_OBJECT:
        *words = (long)object;
        return (PyObject *)Py_TYPE(object) == form->object;
    case GNLP_CAPSULE:
        *words = (long)PyCapsule_GetPointer(object, "BitGenerator");
        return *words ? true : -1;
    case GNLP_NUMBER:
        return take_number(border, form, object, words);
    case GNLP_ARRAY:
        return (border->take_array ? border->take_array : take_array)(border, form, object, words);
    case GNLP_TUPLE:
        return take_tuple(border, form, object, words);
    default:
        return false;
    }
}

int gnlp_take(gnlp_border *border, const gnlp_type *type, PyObject *object, long *words) {
    long *own = words + 1;
    words[0] = -1;
    for (int i = 0; i < type->count; own += type->form[i++].words) {
        const gnlp_form *form = &type->form[i];
        const int has = object ? take_form(border, form, object, own) : form->kind == GNLP_MISSING;
        words[0] = has || form->kind == GNLP_KEPT ? i : words[0];
        if (has) {
            return has;
        }
    }
    return words[0] >= 0;
}

// From words to objects.

static PyObject *new_array(const gnlp_form *form, const long *words, char *data, int flags) {
    Py_INCREF(form->dtype);
    return PyArray_NewFromDescr(&PyArray_Type, form->dtype, form->count, words + GNLP_AXES,
                                words + GNLP_AXES + form->count, data, flags, NULL);
}

// A block's array gets memory of its own, as NumPy's would have.
static bool copy_block(gnlp_owner *owner, const gnlp_form *form, const long *words) {
    if (words[GNLP_VIEW]) {
        const npy_intp length = owner->bytes / PyDataType_ELSIZE(form->dtype);
        owner->array = PyArray_SimpleNew(1, &length, form->dtype->type_num);
    } else {
        owner->array = new_array(form, words, NULL, 0);
        owner->whole = Py_XNewRef(owner->array);
    }
    if (owner->array) {
        PyArrayObject *copy = (PyArrayObject *)owner->array;
        memcpy(PyArray_DATA(copy), owner->memory.data, PyArray_NBYTES(copy));
    }
    return owner->array != NULL;
}

static PyObject *new_view(const gnlp_owner *owner, const gnlp_form *form, const long *words) {
    PyArrayObject *base = (PyArrayObject *)owner->array;
    char *data = PyArray_BYTES(base) + (words[GNLP_DATA] - (long)owner->memory.data);
    PyObject *view = new_array(form, words, data, PyArray_FLAGS(base) & NPY_ARRAY_WRITEABLE);
    if (view && PyArray_SetBaseObject((PyArrayObject *)view, Py_NewRef(base)) < 0) {
        Py_CLEAR(view);
    }
    return view;
}

static PyObject *make_array(gnlp_border *border, const gnlp_form *form, const long *words) {
    gnlp_owner *owner = gnlp_pointer_in(words[GNLP_OWNER]);
    if (!owner->array) {
        if (!copy_block(owner, form, words)) {
            return NULL;
        }
        border->copied += PyArray_NBYTES((PyArrayObject *)owner->array);
    }
    if (!words[GNLP_VIEW]) {
        owner->whole = owner->whole ? owner->whole : new_view(owner, form, words);
        return Py_XNewRef(owner->whole);
    }
    border->views = border->views ? border->views : PyDict_New();
    PyObject *number = border->views ? PyLong_FromLong(words[GNLP_VIEW]) : NULL;
    PyObject *view = number ? new_view(owner, form, words) : NULL;
    PyObject *first = view ? Py_XNewRef(PyDict_SetDefault(border->views, number, view)) : NULL;
    Py_XDECREF(number);
    Py_XDECREF(view);
    return first;
}

static PyObject *make_number(const gnlp_form *form, const long *words) {
    Py_complex parts;
    memcpy(&parts, words, sizeof parts);
    if (form->dtype) {
        return PyArray_Scalar(&parts, form->dtype, NULL);
    }
    if (form->object == (PyObject *)&PyBool_Type) {
        return PyBool_FromLong((char)*words);
    }
    if (form->object == (PyObject *)&PyLong_Type) {
        return PyLong_FromLong(*words);
    }
    return form->object == (PyObject *)&PyFloat_Type ? PyFloat_FromDouble(parts.real)
                                                     : PyComplex_FromCComplex(parts);
}

static PyObject *make_tuple(gnlp_border *border, const gnlp_form *form, const long *words) {
    PyObject *tuple = PyTuple_New(form->count);
    for (int i = 0; tuple && i < form->count; words += form->item[i++].words) {
        PyObject *item = gnlp_make(border, &form->item[i], words);
        PyTuple_SET_ITEM(tuple, i, item);
        if (!item) {
            Py_CLEAR(tuple);
        }
    }
    if (tuple && form->object == (PyObject *)&PyList_Type) {
        Py_SETREF(tuple, PySequence_List(tuple));
    } else if (tuple && form->object != (PyObject *)&PyTuple_Type) {
        Py_SETREF(tuple, PyObject_CallMethod((PyObject *)&PyTuple_Type, "__new__", "OO",
                                             form->object, tuple));
    }
    return tuple;
}

const gnlp_form *gnlp_holding(const gnlp_type *type, const long **words) {
    const long number = *(*words)++;
    for (int i = 0; i < number; i++) {
        *words += type->form[i].words;
    }
    return &type->form[number];
}

PyObject *gnlp_make(gnlp_border *border, const gnlp_type *type, const long *words) {
    const gnlp_form *form = gnlp_holding(type, &words);
    switch (form->kind) {
    case GNLP_EXACT:
        return Py_NewRef(form->object);
    case GNLP_SAME:
        return Py_NewRef(border->objects[form->number]);
    case GNLP_NUMBER:
        return make_number(form, words);
    case GNLP_ARRAY:
        return border->lends
                   ? new_array(form, words, gnlp_pointer_in(words[GNLP_DATA]), 0)
                   : (border->make_array ? border->make_array : make_array)(border, form, words);
    case GNLP_TUPLE:
        return make_tuple(border, form, words);
    default:
        return NULL;
    }
}

bool gnlp_retire(const gnlp_type *type, const long *words) {
    const gnlp_form *form = gnlp_holding(type, &words);
    bool has_array = form->kind == GNLP_ARRAY;
    gn_owner *owner = has_array ? gnlp_pointer_in(words[GNLP_OWNER]) : NULL;
    if (owner && owner->capacity >= 0) { // tasks share those of the arrays that were given
        owner->capacity = -1;
    }
    for (int i = 0; form->kind == GNLP_TUPLE && i < form->count; words += form->item[i++].words) {
        has_array |= gnlp_retire(&form->item[i], words);
    }
    return has_array;
}
