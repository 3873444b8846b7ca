#include "python/device_array.h"

#include "cuda/backend.h"
#include "python/devices.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/ndarray.h"

int gnpy_open_traces;

static PyTypeObject *public_type; // NULL until there has been an instance

bool gnpy_is_device_array(PyObject *object) {
    return Py_IS_TYPE(object, public_type);
}

// Its view is left to the caller.
static gnpy_device_array *create(int device, PyObject *owner) {
    public_type = public_type ? public_type : (PyTypeObject *)gnpy_hook(GNPY_DEVICE_ARRAY);
    gnpy_device_array *self =
        public_type ? (gnpy_device_array *)public_type->tp_alloc(public_type, 0) : NULL;
    if (self) {
        self->device = device;
        self->owner = Py_XNewRef(owner);
    }
    return self;
}

PyObject *gnpy_device_array_over(const gn_view *view, int device, PyObject *owner) {
    gnpy_device_array *self = create(device, owner);
    if (self) {
        gn_view_copy(&self->view, view);
        self->reach = gn_view_extent(view);
    }
    return (PyObject *)self;
}

PyObject *gnpy_device_array_on_gpu(gn_view *view, int device) {
    const int64_t bytes = gn_view_bytes(view);
    view->data = gn_cuda_allocate_at_once(device, bytes);
    if (!view->data) {
        PyThreadState *python = PyEval_SaveThread();
        gn_status status = gn_cuda_allocate(device, bytes, &view->data);
        PyEval_RestoreThread(python);
        if (!gnpy_succeeded(status)) {
            return NULL;
        }
    }
    PyObject *self = gnpy_device_array_over(view, device, NULL);
    if (!self) {
        gn_cuda_free(device, view->data, bytes);
    }
    return self;
}

PyObject *gnpy_device_array_view(gnpy_device_array *array, int64_t offset, int rank,
                                 const int64_t *shape, const int64_t *stride) {
    const gn_view *base = &array->view;
    const gn_extent extent = gn_extent_of(offset, base->dtype, rank, shape, stride);
    if (!gn_extent_holds(array->reach, extent)) {
        PyErr_SetString(PyExc_ValueError, "a view would reach outside its array");
        return NULL;
    }
    offset = gn_extent_is_empty(extent) ? 0 : offset;
    gnpy_device_array *self = create(array->device, (PyObject *)gnpy_device_array_root(array));
    if (self) {
        memcpy(&self->view, base, offsetof(gn_view, shape));
        self->view.data += offset;
        self->view.rank = rank;
        memcpy(self->view.shape, shape, (size_t)rank * sizeof *shape);
        memcpy(self->view.stride, stride, (size_t)rank * sizeof *stride);
        self->reach = (gn_extent){array->reach.begin - offset, array->reach.end - offset};
        self->read_only = array->read_only;
    }
    return (PyObject *)self;
}

bool gnpy_device_array_check_writable(gnpy_device_array *array) {
    return gnpy_check_writable(&array->view, !array->read_only) &&
           (!gnpy_open_traces ||
            gnpy_went_well(gnpy_call_hook(GNPY_CHECK_NOT_TRACED, "(O)", array)));
}

gnpy_device_array *gnpy_device_array_root(gnpy_device_array *array) {
    return array->owner && gnpy_is_device_array(array->owner) ? (gnpy_device_array *)array->owner
                                                              : array;
}

static gn_status wait_for_borrowers(gnpy_device_array *array) {
    if (!gnpy_device_array_root(array)->lent || array->device == GN_CPU) {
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
        gn_cuda_free(self->device, self->view.data, gn_view_bytes(&self->view));
    }
    Py_TYPE(object)->tp_free(object);
}

static const gn_view *view_of(PyObject *self) {
    return &((gnpy_device_array *)self)->view;
}

static PyObject *get_device(PyObject *self, void *Py_UNUSED(closure)) {
    return gnpy_device_name(((gnpy_device_array *)self)->device);
}

// (offset, shape, strides[, read-only])
static PyObject *make_view(PyObject *self, PyObject *arguments) {
    gn_view view;
    int64_t offset = 0;
    int read_only = false;
    if (!gnpy_parse_view(arguments, &offset, &view, &read_only)) {
        return NULL;
    }
    PyObject *made = gnpy_device_array_view((gnpy_device_array *)self, offset, view.rank,
                                            view.shape, view.stride);
    if (made) {
        ((gnpy_device_array *)made)->read_only |= read_only;
    }
    return made;
}

// (whether it is the imaginary one) A view of one part of complex numbers.
static PyObject *make_part(PyObject *self, PyObject *is_imaginary) {
    const gn_view *view = view_of(self);
    gnpy_device_array *part = (gnpy_device_array *)gnpy_device_array_view(
        (gnpy_device_array *)self, 0, view->rank, view->shape, view->stride);
    if (part && gn_is_complex(view->dtype)) {
        part->view.dtype = gn_part_dtype(view->dtype);
        const int64_t offset = is_imaginary == Py_True ? gn_dtype_size(part->view.dtype) : 0;
        part->view.data += gn_view_size(view) ? offset : 0;
        part->reach = (gn_extent){part->reach.begin - offset, part->reach.end - offset};
    }
    return (PyObject *)part;
}

static PyObject *get_root(PyObject *self, void *Py_UNUSED(closure)) {
    return Py_NewRef(gnpy_device_array_root((gnpy_device_array *)self));
}

static PyObject *get_address(PyObject *self, void *Py_UNUSED(closure)) {
    return PyLong_FromVoidPtr(view_of(self)->data);
}

// On the CPU, memory of our own belongs to an ndarray.
static PyObject *get_is_shared(PyObject *self, void *Py_UNUSED(closure)) {
    const gnpy_device_array *root = gnpy_device_array_root((gnpy_device_array *)self);
    return PyBool_FromLong(root->lent || (root->owner && root->device != GN_CPU));
}

static PyObject *get_is_read_only(PyObject *self, void *Py_UNUSED(closure)) {
    return PyBool_FromLong(((gnpy_device_array *)self)->read_only);
}

static PyGetSetDef properties[] = {
    {"_is_read_only", get_is_read_only, NULL, NULL, NULL},
    {"_root", get_root, NULL, NULL, NULL},
    {"_address", get_address, NULL, NULL, NULL},
    {"_is_shared", get_is_shared, NULL, NULL, NULL},
    {"device", get_device, NULL, "Where the array lives: 'cpu' or 'cuda:N'.", NULL},
    {NULL, NULL, NULL, NULL, NULL},
};

static PyMethodDef methods[] = {
    {"_view", make_view, METH_VARARGS, NULL},
    {"_part", make_part, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};

PyTypeObject gnpy_device_array_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.DeviceStorage",
    .tp_basicsize = sizeof(gnpy_device_array),
    .tp_flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_BASETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .tp_weaklistoffset = offsetof(gnpy_device_array, weak_references),
    .tp_dealloc = deallocate,
    .tp_getset = properties,
    .tp_methods = methods,
};
