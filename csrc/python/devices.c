#include "python/devices.h"

#include "cuda/backend.h"
#include "python/errors.h"
#include "python/hooks.h"
#include "python/options.h"

enum {
    MAX_INDEX_DIGITS = 6,
    MAX_COMMAND_WORDS = 8,
    MAX_HEADERS = 128
};

static PyObject *toolkit_finder; // see gpunum/_toolkit.py
static PyObject *toolkit_found;  // kept for good, since the back end points into it

// Where the search for any GPU begins. An earlier one that comes free is not taken up, since its
// arrays could not be combined with those that are here.
static int default_gpu;
static bool has_resolved; // a GPU has been sought, whatever came of it

static bool parse_gpu_index(const char *name, Py_ssize_t length, int *device) {
    const Py_ssize_t prefix = sizeof "cuda:" - 1;
    const Py_ssize_t digits = length - prefix;
    if (digits < 1 || digits > MAX_INDEX_DIGITS || strncmp(name, "cuda:", prefix) != 0 ||
        (Py_ssize_t)strspn(name + prefix, "0123456789") != digits) {
        return false;
    }
    *device = (int)strtol(name + prefix, NULL, 10);
    return true;
}

bool gnpy_parse_device(PyObject *argument, int *device) {
    static const struct {
        const char *name;
        int device;
    } words[] = {{"cpu", GN_CPU}, {"cuda", GN_ANY_GPU}, {"auto", GN_AUTO}};
    if (argument == Py_None) {
        return true;
    }
    const bool is_text = PyUnicode_Check(argument);
    for (size_t i = 0; is_text && i < Py_ARRAY_LENGTH(words); i++) {
        if (PyUnicode_CompareWithASCIIString(argument, words[i].name) == 0) {
            *device = words[i].device;
            return true;
        }
    }
    Py_ssize_t length = 0;
    const char *name = is_text ? PyUnicode_AsUTF8AndSize(argument, &length) : NULL;
    if (name && parse_gpu_index(name, length, device)) {
        return true;
    }
    PyErr_Format(is_text ? PyExc_ValueError : PyExc_TypeError,
                 "unknown device %R; use 'auto', 'cpu', 'cuda' or 'cuda:N'", argument);
    return false;
}

PyObject *gnpy_device_name(int device) {
    return device == GN_CPU ? PyUnicode_FromString("cpu") : PyUnicode_FromFormat("cuda:%d", device);
}

// `found` is (NVRTC's path, the cache folder, ((header name, text), ...), a server's command), all
// as bytes.
static bool hand_over_toolkit(PyObject *found) {
    static const char *names[MAX_HEADERS];
    static const char *texts[MAX_HEADERS];
    static char *command[MAX_COMMAND_WORDS + 1];
    const char *nvrtc = NULL;
    const char *cache = NULL;
    PyObject *headers = NULL;
    PyObject *words = NULL;
    if (!PyArg_ParseTuple(found, "yyO!O!", &nvrtc, &cache, &PyTuple_Type, &headers, &PyTuple_Type,
                          &words)) {
        return false;
    }
    const int count = (int)gn_min(PyTuple_GET_SIZE(headers), MAX_HEADERS);
    for (int i = 0; i < count; i++) {
        if (!PyArg_ParseTuple(PyTuple_GET_ITEM(headers, i), "yy", &names[i], &texts[i])) {
            return false;
        }
    }
    for (int i = 0; i < gn_min(PyTuple_GET_SIZE(words), MAX_COMMAND_WORDS); i++) {
        command[i] = PyBytes_AsString(PyTuple_GET_ITEM(words, i));
        if (!command[i]) {
            return false;
        }
    }
    gn_cuda_use_toolkit(&(gn_toolkit){*nvrtc ? nvrtc : NULL, *cache ? cache : NULL, count, names,
                                      texts, *command ? command : NULL});
    toolkit_found = Py_NewRef(found);
    return true;
}

bool gnpy_load_toolkit(void) {
    if (toolkit_found || !toolkit_finder) {
        return true;
    }
    PyObject *found = PyObject_CallNoArgs(toolkit_finder);
    // The finder lets other threads run, and one of them may have finished first.
    const bool ok = found && (toolkit_found || hand_over_toolkit(found));
    Py_XDECREF(found);
    return ok;
}

static gn_status start_cuda(void) {
    static bool started;
    PyThreadState *python = started ? NULL : PyEval_SaveThread(); // the first start is slow
    gn_status status = gn_cuda_start();
    if (python) {
        PyEval_RestoreThread(python);
    }
    started = true;
    return status;
}

typedef gn_status (*gpu_check)(int device);

static gn_status without_gil(gpu_check check, int device) {
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = check(device);
    PyEval_RestoreThread(python);
    return status;
}

static gn_status start_gpu(int device) {
    gn_status status = gn_cuda_check_usable(device);
    return status || gn_cuda_is_started(device) ? status : without_gil(gn_cuda_start_gpu, device);
}

static gn_status probe_gpu(int device) {
    gn_status status = gn_cuda_check_usable(device);
    return status ? status : without_gil(gn_cuda_probe_gpu, device);
}

// If no GPU passes, the reason is the first one's.
static gn_status first_to_pass(gpu_check check, int *device) {
    gn_status first_reason = NULL;
    for (*device = default_gpu; *device < gn_max(gn_cuda_gpu_count(), 1); ++*device) {
        gn_status reason = check(*device);
        if (!reason) {
            gn_status_free(first_reason);
            return NULL;
        }
        first_reason = gn_first_failure(first_reason, reason);
    }
    return first_reason;
}

static bool find_device(gpu_check check, int *device) {
    const int wanted = *device;
    if (wanted == GN_CPU) {
        return true;
    }
    gn_status status = start_cuda();
    if (!status) {
        if (!gnpy_load_toolkit()) {
            return false;
        }
        status = wanted >= 0 ? check(wanted) : first_to_pass(check, device);
    }
    if (status && wanted == GN_AUTO) {
        *device = GN_CPU;
        if (status->kind != GN_ERROR_NO_DEVICE) { // there is one, which the user will miss
            return gnpy_succeeded(status) || gnpy_warn_of_outage();
        }
        gn_status_free(status);
        return true;
    }
    return gnpy_succeeded(status);
}

bool gnpy_resolve_device(int *device) {
    const bool any = *device == GN_AUTO || *device == GN_ANY_GPU;
    has_resolved |= *device != GN_CPU;
    const bool ok = find_device(start_gpu, device);
    if (ok && any && *device != GN_CPU) {
        default_gpu = *device;
    }
    return ok;
}

bool gnpy_foresee_device(int *device) {
    *device = GN_AUTO;
    return find_device(gn_cuda_check_usable, device);
}

bool gnpy_has_resolved_device(void) {
    return has_resolved;
}

bool gnpy_may_have_gpu(void) {
    static int has_driver = -1;
    has_driver = has_driver < 0 ? gn_cuda_has_driver() : has_driver;
    return has_driver;
}

static PyObject *end_head_start(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
    gn_cuda_end_head_start();
    Py_RETURN_NONE;
}

// pthread_atfork would not do: the driver registers handlers as it starts, under the same lock.
static bool end_head_start_before_forks(void) {
    static PyMethodDef method = {"end_head_start", end_head_start, METH_NOARGS, NULL};
    PyObject *os = PyImport_ImportModule("os");
    PyObject *function = os ? PyObject_GetAttrString(os, "register_at_fork") : NULL;
    PyObject *keywords =
        function ? Py_BuildValue("{sN}", "before", PyCFunction_New(&method, NULL)) : NULL;
    const bool ok =
        keywords && gnpy_went_well(PyObject_VectorcallDict(function, NULL, 0, keywords));
    Py_XDECREF(keywords);
    Py_XDECREF(function);
    Py_XDECREF(os);
    return ok;
}

bool gnpy_start_gpu_early(void) {
    static bool has_begun;
    if (has_begun || has_resolved) {
        return true;
    }
    has_begun = true;
    gn_call call;
    const bool ok = gnpy_call_begin(&call, NULL) && end_head_start_before_forks();
    if (ok) {
        gn_cuda_begin_head_start(default_gpu, call.options.cpu_threads);
    }
    return ok;
}

static PyObject *device_code(PyObject *Py_UNUSED(module), PyObject *name) {
    int device = GN_AUTO;
    return gnpy_parse_device(name, &device) ? PyLong_FromLong(device) : NULL;
}

static PyObject *require_device(PyObject *Py_UNUSED(module), PyObject *name) {
    int device = GN_AUTO;
    if (!gnpy_parse_device(name, &device) || !gnpy_resolve_device(&device)) {
        return NULL;
    }
    return gnpy_device_name(device);
}

// Raises what require_device would, but leaves a GPU to other processes.
static PyObject *probe_device(PyObject *Py_UNUSED(module), PyObject *name) {
    int device = GN_AUTO;
    const bool ok = gnpy_parse_device(name, &device) && find_device(probe_gpu, &device);
    return ok ? Py_NewRef(Py_None) : NULL;
}

static PyObject *link_rate(PyObject *Py_UNUSED(module), PyObject *name) {
    int device = GN_ANY_GPU;
    const bool ok = gnpy_parse_device(name, &device) && find_device(gn_cuda_check_usable, &device);
    return ok ? PyFloat_FromDouble(gn_cuda_figures_with_link(device).link_rate) : NULL;
}

static PyObject *list_gpus(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    gn_status_free(start_cuda());
    PyObject *list = PyList_New(gn_cuda_gpu_count());
    for (int i = 0; list && i < gn_cuda_gpu_count(); i++) {
        const gn_gpu_info *gpu = gn_cuda_gpu_info(i);
        PyObject *row = Py_BuildValue("is(ii)Li", i, gpu->name, gpu->major, gpu->minor,
                                      (long long)gpu->memory, gpu->figures.multiprocessors);
        if (!row || PyList_SetItem(list, i, row) < 0) {
            Py_CLEAR(list);
        }
    }
    return list;
}

// Bytes a second: of a usable GPU's memory, and of its link up and down.
static PyObject *gpu_limits(PyObject *Py_UNUSED(module), PyObject *name) {
    int device = GN_ANY_GPU;
    if (!gnpy_parse_device(name, &device) || !gnpy_resolve_device(&device)) {
        return NULL;
    }
    double up = 0;
    double down = 0;
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_measure_link(device, &up, &down);
    PyEval_RestoreThread(python);
    return gnpy_succeeded(status)
               ? Py_BuildValue("ddd", gn_cuda_gpu_info(device)->memory_rate, up, down)
               : NULL;
}

static PyObject *cuda_versions(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    gn_status_free(start_cuda());
    if (!gnpy_load_toolkit()) {
        return NULL;
    }
    return Py_BuildValue("ii", gn_cuda_driver_version(), gn_cuda_nvrtc_version());
}

static PyObject *set_toolkit_finder(PyObject *Py_UNUSED(module), PyObject *finder) {
    Py_XSETREF(toolkit_finder, Py_NewRef(finder));
    Py_RETURN_NONE;
}

static PyObject *free_memory(PyObject *Py_UNUSED(module), PyObject *Py_UNUSED(nothing)) {
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_cuda_release_caches();
    PyEval_RestoreThread(python);
    return gnpy_succeeded(status) ? Py_NewRef(Py_None) : NULL;
}

// (GPU, function) Calls the function while that GPU's context is current.
static PyObject *call_on_gpu(PyObject *Py_UNUSED(module), PyObject *arguments) {
    int device = 0;
    PyObject *function = NULL;
    if (!PyArg_ParseTuple(arguments, "iO", &device, &function)) {
        return NULL;
    }
    device = device < 0 ? GN_ANY_GPU : device;
    if (!gnpy_resolve_device(&device) || !gnpy_succeeded(gn_cuda_push_context(device))) {
        return NULL;
    }
    PyObject *result = PyObject_CallNoArgs(function);
    gn_cuda_pop_context();
    return result;
}

PyMethodDef gnpy_device_methods[] = {
    {"call_on_gpu", call_on_gpu, METH_VARARGS, NULL},
    {"device_code", device_code, METH_O, NULL},
    {"require_device", require_device, METH_O, NULL},
    {"probe_device", probe_device, METH_O, NULL},
    {"link_rate", link_rate, METH_O, NULL},
    {"list_gpus", list_gpus, METH_NOARGS, NULL},
    {"gpu_limits", gpu_limits, METH_O, NULL},
    {"cuda_versions", cuda_versions, METH_NOARGS, NULL},
    {"set_toolkit_finder", set_toolkit_finder, METH_O, NULL},
    {"free_memory", free_memory, METH_NOARGS, NULL},
    {NULL, NULL, 0, NULL},
};
