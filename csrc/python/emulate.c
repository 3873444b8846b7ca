#include "python/emulate.h"

#include "python/device_array.h"

static PyObject *describe(const gnpy_parameter *parameter, PyObject *given, const void *value,
                          const gnpy_arguments *arguments) {
    const gn_launch_job *job = &arguments->job;
    for (int i = 0; i < job->host_arrays; i++) {
        const gn_host_array *array = &job->host_array[i];
        if (value == (const void *)&array->address) {
            return Py_BuildValue("(Oi)", arguments->held[array->parameter], array->written);
        }
    }
    if (parameter->pointer && gnpy_is_device_array(given)) {
        static char nothing; // an empty array may have no address
        const gn_view *view = &((gnpy_device_array *)given)->view;
        PyObject *memory = PyMemoryView_FromMemory(view->data ? view->data : &nothing,
                                                   gn_view_bytes(view), PyBUF_WRITE);
        return Py_BuildValue("(NiL)", memory, !parameter->constant,
                             (long long)gn_dtype_size(view->dtype));
    }
    return PyBytes_FromStringAndSize(value,
                                     parameter->pointer ? (int)sizeof(void *) : parameter->bytes);
}

bool gnpy_emulate(PyObject *kernel, const gnpy_signature *signature, PyObject *given,
                  const gnpy_arguments *arguments) {
    PyObject *list = PyList_New(signature->count);
    bool ok = list != NULL;
    for (int i = 0; ok && i < signature->count; i++) {
        PyObject *item = describe(&signature->parameter[i], PyTuple_GET_ITEM(given, i),
                                  arguments->job.values[i], arguments);
        PyList_SET_ITEM(list, i, item);
        ok = item != NULL;
    }
    const gn_geometry *geometry = &arguments->job.geometry;
    const int64_t *grid = geometry->grid;
    const int64_t *block = geometry->block;
    PyObject *result =
        ok ? PyObject_CallMethod(kernel, "emulate", "((lll)(lll)l)O", grid[0], grid[1], grid[2],
                                 block[0], block[1], block[2], geometry->shared, list)
           : NULL;
    Py_XDECREF(list);
    Py_XDECREF(result);
    return result != NULL;
}
