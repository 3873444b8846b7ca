#include "python/loaded.h"

#include "python/device_array.h"
#include "python/errors.h"

static const char module_tag[] = "gpunum.module";
static const char function_tag[] = "gpunum.function";

static void discard_module(gn_module *module) {
    if (module->handle) {
        PyThreadState *python = PyEval_SaveThread(); // unloading waits for every running kernel
        gn_module_unload(module);
        PyEval_RestoreThread(python);
    }
    free(module);
}

static void destroy_module(PyObject *capsule) {
    discard_module(PyCapsule_GetPointer(capsule, module_tag));
}

// The GPU must be a usable one.
static PyObject *load_image(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *image = NULL;
    int device = 0;
    const char *title = NULL;
    const char *architectures = NULL;
    if (!PyArg_ParseTuple(arguments, "Siss", &image, &device, &title, &architectures)) {
        return NULL;
    }
    gn_module *module = calloc(1, sizeof *module);
    if (!module) {
        return PyErr_NoMemory();
    }
    module->device = device;
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_module_load(module, PyBytes_AS_STRING(image), title, architectures);
    PyEval_RestoreThread(python);
    PyObject *capsule =
        gnpy_succeeded(status) ? PyCapsule_New(module, module_tag, destroy_module) : NULL;
    if (!capsule) {
        discard_module(module);
    }
    return capsule;
}

static void note_name(void *names, const char *name) {
    PyObject *text = PyUnicode_FromString(name);
    if (text) {
        PySet_Add(names, text);
        Py_DECREF(text);
    }
}

static PyObject *list_kernels(PyObject *Py_UNUSED(self), PyObject *capsule) {
    const gn_module *module = PyCapsule_GetPointer(capsule, module_tag);
    PyObject *names = module ? PySet_New(NULL) : NULL;
    if (names && (!gnpy_succeeded(gn_module_list(module, note_name, names)) || PyErr_Occurred())) {
        Py_CLEAR(names);
    }
    return names;
}

// The variable's bytes as a DeviceArray, or None.
static PyObject *find_variable(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *capsule = NULL;
    const char *name = NULL;
    if (!PyArg_ParseTuple(arguments, "Os", &capsule, &name)) {
        return NULL;
    }
    const gn_module *module = PyCapsule_GetPointer(capsule, module_tag);
    gn_view view = {.dtype = GN_UINT8, .on_gpu = true, .rank = 1, .stride = {1}};
    if (!module || !gnpy_succeeded(gn_module_variable(module, name, &view.data, view.shape))) {
        return NULL;
    }
    return view.data ? gnpy_device_array_over(&view, module->device, capsule) : Py_NewRef(Py_None);
}

gn_function *gnpy_function_in(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, function_tag);
}

static void destroy_function(PyObject *capsule) {
    gn_function *function = gnpy_function_in(capsule);
    free(function->parameter_bytes);
    free(function);
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

static PyObject *parameter_sizes(const gn_function *function) {
    PyObject *sizes = PyList_New(function->parameters);
    for (int i = 0; sizes && i < function->parameters; i++) {
        PyObject *size = PyLong_FromLong(function->parameter_bytes[i]);
        if (!size || PyList_SetItem(sizes, i, size) < 0) {
            Py_CLEAR(sizes);
        }
    }
    return sizes;
}

// Returns the fields of gpunum/_module/kernel.py's Function.
static PyObject *find_function(PyObject *Py_UNUSED(self), PyObject *arguments) {
    PyObject *owner = NULL;
    const char *name = NULL;
    const gn_module *module = PyArg_ParseTuple(arguments, "Os", &owner, &name)
                                  ? PyCapsule_GetPointer(owner, module_tag)
                                  : NULL;
    gn_function *function = module ? calloc(1, sizeof *function) : NULL;
    PyObject *capsule = function ? PyCapsule_New(function, function_tag, destroy_function) : NULL;
    if (!capsule) {
        free(function);
        return PyErr_Occurred() ? NULL : PyErr_NoMemory();
    }
    PyCapsule_SetContext(capsule, Py_NewRef(owner));
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_function_find(module, name, function);
    PyEval_RestoreThread(python);
    if (!gnpy_succeeded(status)) {
        Py_DECREF(capsule);
        return NULL;
    }
    return Py_BuildValue("NNiiii", capsule, parameter_sizes(function), function->registers,
                         function->shared_bytes, function->local_bytes, function->most_threads);
}

PyMethodDef gnpy_loaded_methods[] = {
    {"load_image", load_image, METH_VARARGS, NULL},
    {"list_kernels", list_kernels, METH_O, NULL},
    {"find_variable", find_variable, METH_VARARGS, NULL},
    {"find_function", find_function, METH_VARARGS, NULL},
    {NULL, NULL, 0, NULL},
};
