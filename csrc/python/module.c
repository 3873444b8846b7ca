#define GNPY_IMPORTS_NUMPY
#include "python/api.h"

#include "python/borrow.h"
#include "python/device_array.h"
#include "python/errors.h"
#include "python/options.h"
#include "python/run.h"
#include "python/tracing.h"

static PyModuleDef definition = {
    PyModuleDef_HEAD_INIT,
    .m_name = "gpunum._core",
    .m_doc = "The C half of gpunum. Private.",
    .m_size = -1,
};

// NOLINTNEXTLINE(misc-use-internal-linkage): Python looks it up by name
PyMODINIT_FUNC PyInit__core(void) {
    if (PyArray_ImportNumPyAPI() < 0) {
        return NULL;
    }
    PyMethodDef *const tables[] = {
        gnpy_reduce_methods,  gnpy_matvec_methods,       gnpy_polyval_methods,
        gnpy_arange_methods,  gnpy_copy_methods,         gnpy_option_methods,
        gnpy_device_methods,  gnpy_device_array_methods, gnpy_tracing_methods,
        gnpy_formula_methods, gnpy_program_methods,      gnpy_evaluate_methods,
        gnpy_compile_methods, gnpy_loaded_methods,       gnpy_parameter_methods,
        gnpy_launch_methods,  gnpy_lend_methods,
    };
    PyObject *module = PyModule_Create(&definition);
    bool ok = module && gnpy_add_errors(module) && gnpy_add_options(module) &&
              gnpy_prepare_borrowing() && gnpy_prepare_deferring() &&
              PyModule_AddType(module, &gnpy_device_array_type) == 0;
    for (size_t i = 0; ok && i < Py_ARRAY_LENGTH(tables); i++) {
        ok = PyModule_AddFunctions(module, tables[i]) == 0;
    }
    if (ok) {
        Py_AtExit(gnpy_stop_all_calls);
    } else {
        Py_CLEAR(module);
    }
    return module;
}
