// Compiles users' source, and reads binaries and signatures. None of this needs a GPU.
#include "python/api.h"

#include "cuda/compiler.h"
#include "parse/image.h"
#include "parse/signature.h"
#include "python/devices.h"
#include "python/errors.h"

// For "O&": a tuple of strings or bytes, which must outlive the texts. Free them with PyMem_Free.
static int convert_texts(PyObject *tuple, gn_texts *texts) {
    const Py_ssize_t count = PyTuple_Size(tuple);
    const char **text = count < 0 ? NULL : (const char **)PyMem_Calloc(count + 1, sizeof *text);
    *texts = (gn_texts){(int)count, text};
    if (count >= 0 && !text) {
        PyErr_NoMemory();
    }
    bool ok = text != NULL;
    for (Py_ssize_t i = 0; ok && i < count; i++) {
        PyObject *item = PyTuple_GET_ITEM(tuple, i);
        ok = PyArg_Parse(item, PyBytes_Check(item) ? "y" : "s", &text[i]);
    }
    return ok;
}

static PyObject *run_compiler(const gn_compilation *compilation) {
    gn_image image = {NULL, 0};
    PyThreadState *python = PyEval_SaveThread();
    gn_status status = gn_compile(compilation, &image);
    PyEval_RestoreThread(python);
    PyObject *result = gnpy_succeeded(status)
                           ? PyBytes_FromStringAndSize(image.data, (Py_ssize_t)image.size)
                           : NULL;
    free(image.data);
    return result;
}

static PyObject *compile(PyObject *Py_UNUSED(module), PyObject *arguments) {
    gn_compilation job = {.file_name = "source.cu"};
    gn_texts headers = {0, NULL};
    int uncached = 0;
    PyObject *result = NULL;
    if (PyArg_ParseTuple(arguments, "sO&O&O&O&ip", &job.source, convert_texts, &job.header_names,
                         convert_texts, &headers, convert_texts, &job.options, convert_texts,
                         &job.expressions, &job.architecture, &uncached) &&
        gnpy_load_toolkit()) {
        job.header_texts = headers.text;
        job.headers_hash = gn_hash_texts(GN_HASH_SEED, headers);
        job.uncached = uncached;
        result = run_compiler(&job);
    }
    PyMem_Free((void *)job.header_names.text);
    PyMem_Free((void *)headers.text);
    PyMem_Free((void *)job.options.text);
    PyMem_Free((void *)job.expressions.text);
    return result;
}

static PyObject *trusts_cache(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *folder = PyBytes_AsString(argument);
    return folder ? PyBool_FromLong(gn_cache_is_trusted(folder)) : NULL;
}

// These two keep what nvcc has compiled in the same cache.
static PyObject *read_cache(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *folder = NULL;
    const char *key = NULL;
    gn_image image = {NULL, 0};
    if (!PyArg_ParseTuple(arguments, "ys", &folder, &key)) {
        return NULL;
    }
    if (!gn_cache_read(folder, key, &image)) {
        Py_RETURN_NONE;
    }
    PyObject *result = PyBytes_FromStringAndSize(image.data, (Py_ssize_t)image.size);
    free(image.data);
    return result;
}

static PyObject *write_cache(PyObject *Py_UNUSED(module), PyObject *arguments) {
    const char *folder = NULL;
    const char *key = NULL;
    char *data = NULL;
    Py_ssize_t size = 0;
    if (!PyArg_ParseTuple(arguments, "ysy#", &folder, &key, &data, &size)) {
        return NULL;
    }
    gn_cache_write(folder, key, &(gn_image){data, (size_t)size});
    Py_RETURN_NONE;
}

// A damaged binary's names need not be UTF-8.
static PyObject *text_of(gn_span span) {
    return PyUnicode_DecodeUTF8(span.begin, (Py_ssize_t)gn_span_length(span), "replace");
}

enum {
    ARCHITECTURES = GN_VARIABLE + 1
};

// `sets` is a tuple: the kernels, the variables and the architectures. It takes over `item`.
static void add_to(PyObject *sets, int which, PyObject *item) {
    if (item) {
        PySet_Add(PyTuple_GET_ITEM(sets, which), item);
        Py_DECREF(item);
    }
}

static void note_definition(void *sets, gn_definition kind, gn_span name) {
    add_to(sets, (int)kind, text_of(name));
}

static void note_architecture(void *sets, int architecture) {
    add_to(sets, ARCHITECTURES, PyLong_FromLong(architecture));
}

static PyObject *read_image(PyObject *Py_UNUSED(module), PyObject *image) {
    char *data = NULL;
    Py_ssize_t size = 0;
    if (PyBytes_AsStringAndSize(image, &data, &size) < 0) {
        return NULL;
    }
    PyObject *sets = Py_BuildValue("NNN", PySet_New(NULL), PySet_New(NULL), PySet_New(NULL));
    gn_image_reader reader = {note_definition, note_architecture, sets, false};
    if (!sets || !gnpy_succeeded(gn_read_image((gn_span){data, data + size}, &reader)) ||
        PyErr_Occurred()) {
        Py_XDECREF(sets);
        return NULL;
    }
    return Py_BuildValue("NN", sets, PyBool_FromLong(reader.compressed));
}

// A function's name and parameter list; for any other name, itself and None.
static PyObject *demangle(PyObject *Py_UNUSED(module), PyObject *argument) {
    const char *mangled = NULL;
    if (!PyArg_Parse(argument, "s", &mangled)) {
        return NULL;
    }
    char *readable = gn_demangle(mangled);
    const char *text = readable ? readable : mangled;
    const gn_span whole = {text, text + strlen(text)};
    gn_span name;
    gn_span parameters;
    PyObject *result = readable && gn_split_function(whole, &name, &parameters)
                           ? Py_BuildValue("NN", text_of(name), text_of(parameters))
                           : Py_BuildValue("NO", text_of(whole), Py_None);
    free(readable);
    return result;
}

static PyObject *parse_signature(PyObject *Py_UNUSED(module), PyObject *argument) {
    Py_ssize_t size = 0;
    const char *text = PyUnicode_AsUTF8AndSize(argument, &size);
    PyObject *list = text ? PyList_New(0) : NULL;
    for (gn_span rest = {text, text ? text + size : NULL}; list && rest.begin;) {
        const gn_declaration each = gn_next_declaration(&rest);
        PyObject *row =
            Py_BuildValue("NNNNis#i", text_of(each.text), text_of(each.name),
                          PyBool_FromLong(each.pointer), PyBool_FromLong(each.constant), each.kind,
                          &each.code, (Py_ssize_t)(each.code != 0), each.lanes);
        if (!row || PyList_Append(list, row) < 0) {
            Py_CLEAR(list);
        }
        Py_XDECREF(row);
    }
    return list;
}

PyMethodDef gnpy_compile_methods[] = {
    {"compile", compile, METH_VARARGS, NULL},
    {"trusts_cache", trusts_cache, METH_O, NULL},
    {"read_cache", read_cache, METH_VARARGS, NULL},
    {"write_cache", write_cache, METH_VARARGS, NULL},
    {"read_image", read_image, METH_O, NULL},
    {"demangle", demangle, METH_O, NULL},
    {"parse_signature", parse_signature, METH_O, NULL},
    {NULL, NULL, 0, NULL},
};
