#define GNPY_IMPORTS_NUMPY
#include "python/api.h"

#include "array/selection.h"
#include "array/types.h"
#include "convert/hooks.h"
#include "loops/choice.h"
#include "loops/tasks.h"
#include "module/constants.h"
#include "python/borrow.h"
#include "python/defer.h"
#include "python/device_array.h"
#include "python/errors.h"
#include "python/options.h"
#include "python/program.h"
#include "python/run.h"
#include "session/trace.h"
#include "session/value.h"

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
        gnpy_reduce_methods,        gnpy_matvec_methods,    gnpy_polyval_methods,
        gnpy_arange_methods,        gnpy_copy_methods,      gnpy_option_methods,
        gnpy_device_methods,        gnpy_hook_methods,      gnpy_interrupt_methods,
        gnpy_array_methods,         gnpy_defer_methods,     gnpy_formula_methods,
        gnpy_compile_methods,       gnpy_loaded_methods,    gnpy_parameter_methods,
        gnpy_launch_methods,        gnpy_lend_methods,      gnpy_integrate_methods,
        gnpy_survey_methods,        gntr_signature_methods, gnpy_checksum_methods,
        gnpy_short_product_methods, gntr_record_methods,    gnpy_frame_methods,
        gntr_store_methods,         gntr_trace_methods,     gnlp_choice_methods,
        gnlp_task_methods,
    };
    PyTypeObject *const types[] = {&gntr_array_type,   &gnpy_device_array_type, &gntr_value_type,
                                   &gntr_record_type,  &gntr_trace_type,        &gntr_store_type,
                                   &gnpy_program_type, &gntr_selection_type};
    gnpy_device_array_type.tp_base = &gntr_array_type;
    gntr_deferred_type = &gntr_selection_type;
    gntr_value_type.tp_base = &gntr_array_type;
    gntr_value_type.tp_flags |= PyArray_Type.tp_flags & Py_TPFLAGS_SEQUENCE; // for `match`
    gntr_selection_type.tp_as_number = gntr_array_type.tp_as_number;
    gntr_selection_type.tp_richcompare = gntr_array_type.tp_richcompare;
    PyObject *module = PyModule_Create(&definition);
    bool ok = module && gnpy_add_errors(module) && gnpy_add_options(module) &&
              gnpy_prepare_borrowing() && gnpy_prepare_deferring(&gntr_value_type) &&
              gntr_prepare_tracing(&gntr_trace_type) && gnpy_add_constants(module) &&
              gncv_add_hooks(module) && gnlp_add_loops(module);
    for (size_t i = 0; ok && i < Py_ARRAY_LENGTH(types); i++) {
        ok = PyModule_AddType(module, types[i]) == 0;
    }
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
