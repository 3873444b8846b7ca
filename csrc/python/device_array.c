#include "python/device_array.h"

#include "cuda/backend.h"
#include "python/copy.h"
#include "python/devices.h"
#include "python/dtype.h"
#include "python/errors.h"

// A repr shows the values only of an array this small, so that it never costs a large download.
enum {
    SHOWN_ELEMENTS = 64
};

static PyTypeObject *public_type = &gnpy_device_array_type;

bool gnpy_is_device_array(PyObject *object) {
    return Py_IS_TYPE(object, public_type);
}

static PyObject *set_public_type(PyObject *Py_UNUSED(module), PyObject *type) {
    public_type = (PyTypeObject *)Py_NewRef(type);
    Py_RETURN_NONE;
}

PyObject *gnpy_device_array_over(const gn_view *view, int device, PyObject *owner) {
    if (public_type == &gnpy_device_array_type) { // the module sets it
        PyObject *module = PyImport_ImportModule("gpunum._device_array");
        if (!module) {
            return NULL;
        }
        Py_DECREF(module);
    }
    gnpy_device_array *self = (gnpy_device_array *)public_type->tp_alloc(public_type, 0);
    if (self) {
        self->view = *view;
        self->device = device;
        self->owner = Py_XNewRef(owner);
        self->weak_references = NULL;
    }
    return (PyObject *)self;
}

PyObject *gnpy_device_array_on_gpu(gn_view *view, int device) {
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_allocate(device, gn_view_bytes(view), &view->data);
    PyEval_RestoreThread(python);
    if (!gnpy_succeeded(status)) {
        return NULL;
    }
    PyObject *self = gnpy_device_array_over(view, device, NULL);
    if (!self) {
        gn_cuda_free(device, view->data);
    }
    return self;
}

gnpy_device_array *gnpy_device_array_root(gnpy_device_array *array) {
    return array->owner && gnpy_is_device_array(array->owner) ? (gnpy_device_array *)array->owner
                                                              : array;
}

static gn_status wait_for_borrowers(gnpy_device_array *array) {
    if (!gnpy_device_array_root(array)->lent) {
        return NULL;
    }
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_wait_for_all(array->device);
    PyEval_RestoreThread(python);
    return status;
}

bool gnpy_device_array_settle(gnpy_device_array *array) {
    return gnpy_succeeded(wait_for_borrowers(array));
}

static void deallocate(PyObject *object) {
    gnpy_device_array *self = (gnpy_device_array *)object;
    if (self->weak_references) {
        PyObject_ClearWeakRefs(object);
    }
    if (self->owner) {
        Py_DECREF(self->owner);
    } else {
        gn_status_free(wait_for_borrowers(self));
        gn_cuda_free(self->device, self->view.data);
    }
    Py_TYPE(object)->tp_free(object);
}

static const gn_view *view_of(PyObject *self) {
    return &((gnpy_device_array *)self)->view;
}

static PyObject *get_shape(PyObject *self, void *Py_UNUSED(closure)) {
    return gnpy_shape_tuple(view_of(self));
}

static PyObject *get_strides(PyObject *self, void *Py_UNUSED(closure)) {
    return PyArray_IntTupleFromIntp(view_of(self)->rank, view_of(self)->stride);
}

static PyObject *get_dtype(PyObject *self, void *Py_UNUSED(closure)) {
    return (PyObject *)gnpy_descriptor(view_of(self)->dtype);
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return gnpy_device_name(((gnpy_device_array *)self)->device);
}

static PyObject *get_ndim(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLong(view_of(self)->rank);
}

static PyObject *get_size(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(gn_view_size(view_of(self)));
}

static PyObject *get_itemsize(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(gn_dtype_size(view_of(self)->dtype));
}

static PyObject *get_nbytes(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromLongLong(gn_view_bytes(view_of(self)));
}

// The values and a comma, or nothing. A lost GPU must not break a traceback or a debugger.
static PyObject *values_text(PyObject *self) {
    const int64_t size = gn_view_size(view_of(self));
    PyObject *host = size > 0 && size <= SHOWN_ELEMENTS ? gnpy_to_host(self) : NULL;
    PyObject *numpy = host ? PyImport_ImportModule("numpy") : NULL;
    PyObject *values = numpy ? PyObject_CallMethod(numpy, "array2string", "OOOOss", host, Py_None,
                                                   Py_None, Py_None, ", ", "DeviceArray(")
                             : NULL;
    PyErr_Clear();
    PyObject *text = values ? PyUnicode_FromFormat("%U, ", values) : PyUnicode_FromString("");
    Py_XDECREF(values);
    Py_XDECREF(numpy);
    Py_XDECREF(host);
    return text;
}

static PyObject *represent(PyObject *self) {
    PyObject *values = values_text(self);
    PyObject *shape = values ? get_shape(self, NULL) : NULL;
    PyObject *device = shape ? get_device(self, NULL) : NULL;
    PyObject *text = NULL;
    if (device) {
        text = PyUnicode_FromFormat("DeviceArray(%Ushape=%R, dtype=%s, device=%R)", values, shape,
                                    gnpy_dtype_name(view_of(self)->dtype), device);
    }
    Py_XDECREF(device);
    Py_XDECREF(shape);
    Py_XDECREF(values);
    return text;
}

static Py_ssize_t length(PyObject *self) {
    if (view_of(self)->rank == 0) {
        PyErr_SetString(PyExc_TypeError, "len() of unsized object");
        return -1;
    }
    return view_of(self)->shape[0];
}

static int truth(PyObject *self) {
    if (gn_view_size(view_of(self)) != 1) {
        PyErr_SetString(PyExc_ValueError, "only a DeviceArray of one element has a truth value; "
                                          "use gn.any or gn.all");
        return -1;
    }
    PyObject *host = gnpy_to_host(self);
    const int result = host ? PyObject_IsTrue(host) : -1;
    Py_XDECREF(host);
    return result;
}

// (offset, shape, strides), which must stay within the array.
static PyObject *make_view(PyObject *object, PyObject *arguments) {
    gnpy_device_array *self = (gnpy_device_array *)object;
    gn_view view = self->view;
    Py_ssize_t offset = 0;
    PyObject *shape = NULL;
    PyObject *strides = NULL;
    if (!PyArg_ParseTuple(arguments, "nOO", &offset, &shape, &strides)) {
        return NULL;
    }
    view.data += offset;
    view.rank = PyArray_IntpFromSequence(shape, view.shape, GN_MAX_RANK);
    if (view.rank < 0 || PyArray_IntpFromSequence(strides, view.stride, GN_MAX_RANK) < 0) {
        return NULL;
    }
    return gnpy_device_array_over(&view, self->device, self->owner ? self->owner : object);
}

static PyObject *get_owner(PyObject *object, void *Py_UNUSED(closure)) {
    PyObject *owner = ((gnpy_device_array *)object)->owner;
    return Py_NewRef(owner ? owner : object);
}

// NumPy casts the result itself if it asked for another dtype.
static PyObject *as_array(PyObject *self, PyObject *arguments, PyObject *keywords) {
    static char *names[] = {"dtype", "copy", NULL};
    PyObject *dtype = Py_None;
    PyObject *copy = Py_None;
    if (!PyArg_ParseTupleAndKeywords(arguments, keywords, "|OO", names, &dtype, &copy)) {
        return NULL;
    }
    if (copy == Py_False) {
        PyErr_SetString(PyExc_ValueError, "a DeviceArray cannot become a NumPy array without a "
                                          "copy; use gn.to_host");
        return NULL;
    }
    return gnpy_to_host(self);
}

static PyGetSetDef properties[] = {
    {"shape", get_shape, NULL, "The length of each axis.", NULL},
    {"strides", get_strides, NULL, "The bytes from one element to the next along each axis.", NULL},
    {"_owner", get_owner, NULL, NULL, NULL},
    {"dtype", get_dtype, NULL, "The NumPy dtype of the elements.", NULL},
    {"device", get_device, NULL, "Where the array lives: 'cpu' or 'cuda:N'.", NULL},
    {"ndim", get_ndim, NULL, "The number of axes.", NULL},
    {"size", get_size, NULL, "The number of elements.", NULL},
    {"itemsize", get_itemsize, NULL, "The bytes in one element.", NULL},
    {"nbytes", get_nbytes, NULL, "The bytes in all elements.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMethodDef methods[] = {
    {"__array__", (PyCFunction)(void (*)(void))as_array, METH_VARARGS | METH_KEYWORDS,
     "Copy the array to the host."},
    {"_view", make_view, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};

static PyNumberMethods number_methods = {.nb_bool = truth};
static PyMappingMethods mapping_methods = {.mp_length = length};

PyTypeObject gnpy_device_array_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.DeviceStorage",
    .tp_basicsize = sizeof(gnpy_device_array),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_weaklistoffset = offsetof(gnpy_device_array, weak_references),
    .tp_dealloc = deallocate,
    .tp_repr = represent,

    .tp_as_number = &number_methods,
    .tp_as_mapping = &mapping_methods,
    .tp_getset = properties,
    .tp_methods = methods,
};

PyMethodDef gnpy_device_array_methods[] = {{"set_device_array_type", set_public_type, METH_O, NULL},
                                           {NULL, NULL, 0, NULL}};
