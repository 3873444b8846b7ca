// _core.C: the constants that Python must agree on, under their names in C.
#include "module/constants.h"

#include "convert/callees.h"
#include "convert/steps.h"
#include "cpu/bounds.h"
#include "loops/site.h"
#include "parse/signature.h"
#include "portable/integral.h"
#include "portable/measure.h"
#include "portable/panels.h"
#include "runtime/program.h"
#include "session/materialise.h"
#include "session/rounds.h"

#define X(name) {#name, name}

static const struct {
    const char *name;
    long value;
} constants[] = {
    // clang-format off
    X(GN_AUTO), X(GN_MAX_INPUTS), X(GN_MAX_OUTPUTS), X(GN_MAX_SEAMS), X(GN_MAX_BOXES), X(GN_OUTER),
    X(GN_INNER), X(GN_SHORT_SEQUENCE), X(GN_STATE_WORDS), X(GN_MOST_PARTS),
    X(GN_ARGUMENT), X(GN_RESULT), X(GN_TEMPORARY), X(GN_TABLE), X(GN_FLAG), X(GN_COUNTER),
    X(GN_UNUSED), X(GN_UPDATED),
    X(GN_MAP), X(GN_REDUCE), X(GN_DOT), X(GN_POLY), X(GN_ARANGE), X(GN_INTEGRATE), X(GN_CHECK),
    X(GN_SCAN), X(GN_SCATTER),
    X(GN_SCAN_SUM), X(GN_SCAN_PRODUCT), X(GN_SCAN_MAXIMUM), X(GN_SCAN_MINIMUM),
    X(GN_SCATTER_LAST), X(GN_SCATTER_ANY), X(GN_SCATTER_ADD), X(GN_SCATTER_RAISE),
    X(GN_CONVERGED), X(GN_SUBDIVISION_LIMIT), X(GN_ROUND_OFF), X(GN_DIVERGENT), X(GN_NON_FINITE),
    X(GN_FIXED_RULE), X(GN_UNRESOLVED),
    X(GN_GENTLE), X(GN_STEEP), X(GN_POWER), X(GN_WAVE), X(GN_LOGARITHM), X(GN_LINGERING),
    X(GN_FADING_WAVE),
    X(GN_BOUND_NUMBER), X(GN_BOUND_COORDINATE), X(GN_BOUND_UNKNOWN), X(GN_BOUND_ADD),
    X(GN_BOUND_SUBTRACT), X(GN_BOUND_MULTIPLY), X(GN_BOUND_SQUARE), X(GN_BOUND_LARGER),
    X(GN_BOUND_CHOOSE), X(GN_BOUND_IS_NEGATIVE), X(GN_BOUND_IS_ZERO), X(GN_BOUND_FLOOR),
    X(GN_BOUND_FRACTION), X(GN_BOUND_ABSOLUTE), X(GN_BOUND_INTERPOLATE), X(GN_BOUND_FUNCTION),
    X(GN_TYPE_UNKNOWN), X(GN_TYPE_VOID), X(GN_TYPE_NUMBER), X(GN_TYPE_STRUCT),
    X(GNTR_INPUT), X(GNTR_SCALAR), X(GNTR_ELEMENTWISE), X(GNTR_CAST), X(GNTR_VIEW), X(GNTR_OTHER),
    X(GNTR_RESULT), X(GNTR_SLICE), X(GNTR_UPDATE), X(GNTR_PART), X(GNTR_NEW), X(GNTR_GIVEN),
    X(GNTR_KEPT), X(GNTR_OVERWRITING),
    X(GNTR_EAGER), X(GNTR_FORMULA), X(GNTR_STEP), X(GNTR_CALL), X(GNTR_EXPLAIN), X(GNTR_ARGUMENT),
    X(GNTR_REACHED), X(GNTR_SHARED), X(GNTR_OWNED), X(GNTR_READ), X(GNTR_LEND), X(GNTR_EXPOSE),
    X(GNTR_DELIVER),
    X(GNTR_ELEMENT_LOOP), X(GNTR_CHANGING_SHAPES), X(GNTR_TINY_ARRAYS), X(GNTR_RAISING_ERRSTATE),
    X(GNTR_SMALL_SEGMENTS), X(GNTR_UNLIKE_ROUNDS), X(GNTR_EXACT_SMALL_STEPS),
    X(GNCV_ATOM), X(GNCV_QUIET), X(GNCV_CONTAINER), X(GNCV_ITERATOR), X(GNCV_OBJECT),
    X(GNCV_FOREIGN), X(GNCV_ARRAY), X(GNCV_OPERAND), X(GNCV_TARGET),
    X(GNCV_INERT), X(GNCV_REPLACED), X(GNCV_PREPARED), X(GNCV_OTHER), X(GNCV_UFUNC),
    X(GNCV_FUNCTION), X(GNCV_METHOD), X(GNCV_CREATOR), X(GNCV_CONSTRUCTOR),
    X(GNCV_TOUCHES_ALL), X(GNCV_READS_ARGUMENTS), X(GNCV_WRITES_ARGUMENTS),
    X(GN_FINISHED), X(GN_PAUSED), X(GN_BROKE), X(GN_RETURNED), X(GN_REFUSED),
    X(GNLP_KEPT), X(GNLP_MISSING), X(GNLP_EXACT), X(GNLP_SAME), X(GNLP_ODD), X(GNLP_OBJECT),
    X(GNLP_CAPSULE), X(GNLP_NUMBER), X(GNLP_ARRAY), X(GNLP_TUPLE), X(GNLP_MOST_RANK),
    X(GNLP_SMALL_BITS), X(GNLP_ANY),
    X(GNLP_VARIABLE), X(GNLP_ROOT), X(GNLP_CONSTANT), X(GNLP_RESULT), X(GNLP_ITEM),
    X(GNLP_ATTRIBUTE), X(GNLP_CLASS_ATTRIBUTE), X(GNLP_CALL), X(GNLP_GLOBALS), X(GNLP_RECIPE),
    X(GNLP_CELLS), X(GNLP_MARK), X(GNLP_CALLEE), X(GNLP_ARGUMENTS), X(GNLP_KEYWORDS),
    X(GNLP_RECIPE_PARTS), X(GNLP_WATCHED), X(GNLP_PRIVATE), X(GNLP_TOTAL), X(GNLP_HIGHEST), X(GNLP_LOWEST), X(GNLP_IF_SHAPES_CHANGE), X(GNLP_IF_INDEPENDENT),
    // clang-format on
};

bool gnpy_add_constants(PyObject *module) {
    PyObject *all = PyModule_New("gpunum._core.C");
    PyObject *overflowed = all ? PyFloat_FromDouble(GN_OVERFLOWED) : NULL;
    bool ok = overflowed && PyModule_AddObjectRef(all, "GN_OVERFLOWED", overflowed) == 0 &&
              PyModule_AddObjectRef(module, "C", all) == 0;
    Py_XDECREF(overflowed);
    for (size_t i = 0; ok && i < Py_ARRAY_LENGTH(constants); i++) {
        ok = PyModule_AddIntConstant(all, constants[i].name, constants[i].value) == 0;
    }
    Py_XDECREF(all);
    return ok;
}
