#include "python/marshal.h"

#include "python/array.h"
#include "python/borrow.h"
#include "python/by_value.h"
#include "python/device_array.h"
#include "python/dtype.h"
#include "python/hooks.h"

// Whatever its dtype, an array travels as unsigned integers, with an extra axis if need be.
static void view_as_words(PyArrayObject *array, gn_view *view) {
    static const gn_dtype word_of[] = {
        [1] = GN_UINT8, [2] = GN_UINT16, [4] = GN_UINT32, [8] = GN_UINT64};
    const int64_t item = PyArray_ITEMSIZE(array);
    const int64_t number = PyArray_ISCOMPLEX(array) ? item / 2 : item;
    const int64_t word = (number | 8) & -(number | 8);
    view->data = PyArray_BYTES(array);
    view->dtype = word_of[word];
    view->swapped = PyArray_ISBYTESWAPPED(array);
    view->on_gpu = false;
    view->rank = PyArray_NDIM(array);
    assert(view->rank >= 0 && view->rank <= NPY_MAXDIMS);
    for (int axis = 0; axis < view->rank; axis++) {
        view->shape[axis] = PyArray_DIM(array, axis);
        view->stride[axis] = PyArray_STRIDE(array, axis);
    }
    if (item != word) {
        view->shape[view->rank] = item / word;
        view->stride[view->rank++] = word;
    }
}

static bool is_packed(const gn_view *view) {
    int64_t stride = gn_dtype_size(view->dtype);
    bool packed = true;
    for (int axis = view->rank - 1; axis >= 0; axis--) {
        packed = packed && (view->shape[axis] == 1 || view->stride[axis] == stride);
        stride *= view->shape[axis];
    }
    return packed || gn_view_size(view) == 0;
}

static bool pass_on_gpu(const gnpy_parameter *parameter, const gn_view *view, PyArray_Descr *dtype,
                        int device, gnpy_arguments *arguments, char *slot) {
    if (!gnpy_check_elements(parameter, dtype, gn_view_bytes(view))) {
        return false;
    }
    if (!is_packed(view)) {
        return gnpy_refuse(parameter, PyExc_ValueError,
                           "needs a C-contiguous device array, since a kernel sees no strides. "
                           "Pass a .copy() of it.");
    }
    if (parameter->alignment && (uintptr_t)view->data % parameter->alignment) {
        return gnpy_refuse(
            parameter, PyExc_ValueError,
            "must be aligned to %d bytes, and this view is not. Pass a .copy() of it.",
            parameter->alignment);
    }
    memcpy(slot, (const void *)&view->data, sizeof view->data);
    arguments->bytes += gn_view_bytes(view);
    return gnpy_place_operand(&arguments->placement, device);
}

static bool pass_resident(const gnpy_parameter *parameter, gnpy_device_array *array,
                          gnpy_arguments *arguments, char *slot) {
    PyArray_Descr *dtype = gnpy_descriptor(array->view.dtype);
    const bool ok = pass_on_gpu(parameter, &array->view, dtype, array->device, arguments, slot);
    Py_DECREF(dtype);
    const bool may_write = parameter->pointer && !parameter->constant;
    return ok && (!may_write || gnpy_device_array_check_writable(array)) &&
           gnpy_device_array_settle(array);
}

// Takes over the references.
static bool pass_borrowed(const gnpy_parameter *parameter, int index, const gnpy_borrowed *borrowed,
                          gnpy_arguments *arguments) {
    gn_view view;
    view_as_words(borrowed->layout, &view);
    arguments->held[index] = borrowed->owner;
    bool ok = pass_on_gpu(parameter, &view, PyArray_DESCR(borrowed->layout), borrowed->device,
                          arguments, arguments->job.values[index]);
    if (ok && parameter->pointer && !parameter->constant &&
        !PyArray_ISWRITEABLE(borrowed->layout)) {
        ok = gnpy_refuse(parameter, PyExc_ValueError,
                         "may be written, and the array is read-only. Pass gn.to_device of it, or "
                         "make the pointer const.");
    }
    Py_DECREF(borrowed->layout);
    return ok;
}

static bool is_same_buffer(const gn_view *a, const gn_view *b) {
    const bool same_bytes =
        a->data == b->data && gn_view_bytes(a) == gn_view_bytes(b) && is_packed(a) && is_packed(b);
    return a->swapped == b->swapped && (same_bytes || gn_views_coincide(a, b));
}

// The address ranges of interleaved views meet, so NumPy is asked about the elements.
static bool check_apart(const gnpy_parameter *parameter, PyObject *array, PyObject *other) {
    PyObject *shared = gnpy_call_hook(GNPY_SHARES_MEMORY, "(OO)", array, other);
    const bool apart = shared == Py_False;
    if (shared == Py_True) {
        gnpy_refuse(
            parameter, PyExc_ValueError,
            "overlaps another array that the kernel may write, and each would be copied "
            "back over the other. Pass one array and an offset, or make one pointer const.");
    }
    Py_XDECREF(shared);
    return apart;
}

// Makes the last of the job's host arrays parameter `index`'s, unless an earlier one is the same.
static bool share_or_add(const gnpy_parameter *parameter, int index, gnpy_arguments *arguments) {
    gn_launch_job *job = &arguments->job;
    gn_host_array *added = &job->host_array[job->host_arrays];
    gn_host_array *chosen = job->host_array;
    while (chosen < added && !is_same_buffer(&chosen->view, &added->view)) {
        chosen++;
    }
    chosen->written = chosen->written || added->written;
    for (int i = 0; chosen->written && i < job->host_arrays; i++) {
        const gn_host_array *other = &job->host_array[i];
        if (other != chosen && other->written && gn_views_overlap(&other->view, &chosen->view) &&
            !check_apart(parameter, arguments->held[index], arguments->held[other->parameter])) {
            return false;
        }
    }
    if (chosen == added) {
        job->host_arrays++;
        arguments->bytes += gn_view_bytes(&added->view);
    }
    job->values[index] = (void *)&chosen->address;
    return true;
}

static bool is_native(PyArrayObject *array) {
    PyObject *native = PyObject_GetAttrString((PyObject *)PyArray_DESCR(array), "isnative");
    Py_XDECREF(native);
    return native == Py_True;
}

static bool pass_host(const gnpy_parameter *parameter, int index, gnpy_arguments *arguments) {
    PyArrayObject *array = (PyArrayObject *)arguments->held[index];
    if (!gnpy_check_elements(parameter, PyArray_DESCR(array), PyArray_NBYTES(array))) {
        return false;
    }
    if (!PyArray_ISNUMBER(array) && !is_native(array)) {
        return gnpy_refuse(parameter, PyExc_TypeError,
                           "cannot take the byte-swapped dtype %S. Convert it with "
                           ".astype(dtype.newbyteorder(\"=\")).",
                           PyArray_DESCR(array));
    }
    gn_launch_job *job = &arguments->job;
    if (!job->host_array) {
        job->host_array = PyMem_Malloc((size_t)(arguments->count - index) * sizeof(gn_host_array));
    }
    if (!job->host_array) {
        PyErr_NoMemory();
        return false;
    }
    gn_host_array *added = &job->host_array[job->host_arrays];
    view_as_words(array, &added->view);
    const bool writable = PyArray_ISWRITEABLE(array) && !gn_view_repeats(&added->view);
    if (parameter->pointer && !parameter->constant && !writable) {
        return gnpy_refuse(parameter, PyExc_ValueError,
                           "may be written, and the array is read-only or broadcast. Pass a "
                           ".copy() of it, or make the pointer const.");
    }
    added->written = writable && !parameter->constant;
    added->parameter = index;
    return share_or_add(parameter, index, arguments);
}

static bool pass_array(const gnpy_parameter *parameter, int index, PyObject *argument,
                       gnpy_arguments *arguments) {
    if (argument == Py_None) {
        return true; // its slot is a null pointer already
    }
    if (gnpy_is_device_array(argument)) {
        return pass_resident(parameter, (gnpy_device_array *)argument, arguments,
                             arguments->job.values[index]);
    }
    if (PyArray_IsAnyScalar(argument) && !PyBytes_Check(argument)) {
        return gnpy_refuse(parameter, PyExc_TypeError, "takes an array, not %s",
                           Py_TYPE(argument)->tp_name);
    }
    if (!parameter->constant && !PyObject_CheckBuffer(argument)) {
        return gnpy_refuse(parameter, PyExc_TypeError,
                           "may be written, and a %s cannot take the result. Pass a NumPy array, "
                           "or make the pointer const.",
                           Py_TYPE(argument)->tp_name);
    }
    arguments->held[index] = gnpy_as_ndarray(argument);
    return arguments->held[index] && pass_host(parameter, index, arguments);
}

// Where the type is not known, an array is taken to be meant for a pointer.
static bool pass(const gnpy_parameter *parameter, int index, PyObject *argument,
                 gnpy_arguments *arguments) {
    const bool untyped = parameter->kind == GN_TYPE_UNKNOWN && !parameter->pointer;
    gnpy_borrowed borrowed = {NULL, NULL, GN_CPU};
    if ((untyped || parameter->pointer) &&
        !gnpy_borrow(argument, !parameter->constant, &borrowed)) {
        return false;
    }
    const bool is_array =
        borrowed.layout || PyArray_Check(argument) || gnpy_is_device_array(argument);
    if (untyped && is_array && parameter->bytes != sizeof(void *)) {
        Py_XDECREF(borrowed.layout);
        Py_XDECREF(borrowed.owner);
        return gnpy_refuse(parameter, PyExc_TypeError, "is no pointer, so it cannot take an array");
    }
    if (borrowed.layout) {
        return pass_borrowed(parameter, index, &borrowed, arguments);
    }
    if (parameter->pointer ||
        (untyped && parameter->bytes == sizeof(void *) && (is_array || argument == Py_None))) {
        return pass_array(parameter, index, argument, arguments);
    }
    return gnpy_pass_by_value(parameter, argument, arguments->job.values[index]);
}

static size_t slot_bytes(const gnpy_parameter *parameter) {
    return parameter->pointer ? sizeof(void *) : (size_t)gn_round_up(parameter->bytes, 8);
}

bool gnpy_marshal(const gnpy_signature *signature, PyObject *given, gnpy_arguments *arguments) {
    const int count = signature->count;
    if (PyTuple_GET_SIZE(given) != count) {
        PyErr_Format(PyExc_TypeError, "%s(%s) takes %d arguments, and %zd were given",
                     signature->name, signature->text, count, PyTuple_GET_SIZE(given));
        return false;
    }
    size_t bytes = 0;
    for (int i = 0; i < count; i++) {
        bytes += slot_bytes(&signature->parameter[i]);
    }
    arguments->slots = PyMem_Calloc(bytes, 1);
    arguments->held = (PyObject **)PyMem_Calloc((size_t)count, sizeof(PyObject *));
    arguments->job.values = (void **)PyMem_Calloc((size_t)count, sizeof(void *));
    if (!arguments->slots || !arguments->held || !arguments->job.values) {
        PyErr_NoMemory();
        return false;
    }
    arguments->count = count;
    char *slot = arguments->slots;
    bool ok = true;
    for (int i = 0; ok && i < count; i++) {
        arguments->job.values[i] = slot;
        slot += slot_bytes(&signature->parameter[i]);
        PyObject *argument = PyTuple_GET_ITEM(given, i);
        ok = gnpy_check_plain(argument) && pass(&signature->parameter[i], i, argument, arguments);
    }
    return ok;
}

void gnpy_arguments_release(gnpy_arguments *arguments) {
    for (int i = 0; i < arguments->count; i++) {
        Py_XDECREF(arguments->held[i]);
    }
    PyMem_Free((void *)arguments->held);
    PyMem_Free(arguments->slots);
    PyMem_Free((void *)arguments->job.values);
    PyMem_Free(arguments->job.host_array);
}
