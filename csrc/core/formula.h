// A formula: the element-wise part of one pass of a fused function, as both back ends need it.
// gpunum/_codegen/ writes these.
#pragma once

#include "core/jobs.h"
#include "core/plan.h"
#include "core/status.h"
#include "portable/cubature.h"
#include "portable/integrate.h"
#include "portable/scan.h"
#include "portable/scatter.h"

enum {
    GN_MAX_ENTRY_ARGUMENTS = 5,
    GN_MOST_SAMPLES = 128 * GN_SAMPLES, // of an integrand, that a CPU thread takes at once
};

// The signature of NumPy's inner loops, which our own entries share.
typedef void (*gn_loop)(char **arguments, const intptr_t *count, const intptr_t *strides,
                        void *data);

// What a link of a chain does to its accumulator; see cpu/chain.h.
typedef enum {
    GN_LINK_NONE,
    GN_LINK_LOAD,
    GN_LINK_STORE,
    GN_LINK_ADD,
    GN_LINK_SUBTRACT,
    GN_LINK_SUBTRACT_FROM,
    GN_LINK_MULTIPLY,
    GN_LINK_DIVIDE,
    GN_LINK_DIVIDE_INTO,
    GN_LINK_SQUARE,
    GN_LINK_ROOT,
    GN_LINK_NEGATE,
    GN_LINK_ABSOLUTE,
    // These take two links, one for each factor.
    GN_LINK_ADD_PRODUCT,
    GN_LINK_SUBTRACT_PRODUCT,
} gn_link_op;

typedef struct {
    gn_link_op op;
    int place; // of its operand
    bool is_uniform;
    uint64_t input; // the operand's bit, if it is an input
} gn_link;

// One loop over a strip of elements. Its arguments are numbered places: first the formula's inputs,
// then its outputs, its scalars and its registers.
typedef struct {
    gn_loop loop;
    void *data;
    int tables; // whose addresses are its arguments after the first, before their length
    gn_dtype table_dtype;
    int arguments;
    gn_dtype dtype[GN_MAX_ENTRY_ARGUMENTS];
    int place[GN_MAX_ENTRY_ARGUMENTS];
    intptr_t stride[GN_MAX_ENTRY_ARGUMENTS]; // zero for a value that is the same for all elements

    gn_link_op link_op;
    int chained; // entries in the chain that begins here, whose links run in place of their loops
    int links;
    const gn_link *link;
} gn_tape_entry;

// Runs of a tape's entries that the host's compiler has made one loop each. Any thread may read it.
typedef struct {
    void (*run)(int first, char *const *place, int64_t count);
    uint64_t repeated; // as in gn_rows, for which alone it serves
    uint8_t length[];  // for each entry, of the run that begins there; or zero
} gn_compiled_tape;

// The GIL guards what is not atomic. `tape` is set once.
typedef struct {
    const gn_compiled_tape *_Atomic tape;
    double work; // so far; or minus infinity once it has been tried
    void *compile;
} gn_tape_compilation;

typedef struct {
    int inputs;
    int outputs;
    int scalars;
    int registers;
    uint64_t uniform_inputs;                        // a bit for each
    int64_t stride[GN_MAX_INPUTS + GN_MAX_OUTPUTS]; // along a strip, of each input and output
    uint64_t chained_inputs;                        // that only chains read
    // For each output, the inputs that are still read once it is written, and so cannot be in its
    // place.
    uint64_t still_read[GN_MAX_OUTPUTS];
    gn_dtype output_dtype[GN_MAX_OUTPUTS];
    int64_t weight;         // about the multiply-adds that one element costs
    int64_t float64_weight; // that of the entries that take or give float64
    int64_t scalar_weight;  // that of the entries whose loops have no SIMD

    const char *cuda_type; // a map for the kernel skeletons; the name is a hash of its definition
    const char *cuda_definition;

    gn_tape_compilation *compilation;
    int calls; // of chains and of loops, for one strip
    int entries;
    gn_tape_entry entry[];
} gn_formula;

typedef struct {
    const gn_formula *formula;
    const gn_bits *scalars;
    const gn_reduction *reduction; // of the formula's one output; or NULL
} gn_formula_job;

typedef struct {
    gn_formula_job values;
    gn_scan_op op;
} gn_scan_job;

// The plan's output is the first element of the target, which is packed.
typedef struct {
    gn_formula_job pairs; // of a position and a value
    gn_scattering how;
} gn_scatter_job;

// The integrand's inputs are the point's coordinates and then the batch's arguments, which are
// uniform. Its outputs are the parts, and then any signature and steepness. With a rule,
// `how.limit` counts evaluations.
typedef struct gn_integral_job {
    gn_formula_job integrand;
    gn_integration how;
    gn_rule rule; // with no dimensions for an integral along a line
    // In place of the formula, on the CPU. The rows of both arrays are `spacing` apart.
    gn_status (*call)(const struct gn_integral_job *job, const double *points, double *values,
                      int64_t count, int64_t spacing);
    void *function;
} gn_integral_job;

// `table_length` is that of the rule's.
static inline bool gn_integral_is_sound(const gn_integration *how, const gn_rule *rule,
                                        int64_t table_length) {
    const bool has_parts = how->parts >= 1 && how->parts <= GN_MOST_PARTS &&
                           (!how->is_complex || how->parts % 2 == 0) && how->switches >= 0 &&
                           how->switches <= 1 << 24 && (how->switches || !how->has_turns);
    return has_parts &&
           (rule->dimensions == 0 ||
            (rule->dimensions > 0 && rule->dimensions <= GN_MOST_DIMENSIONS && rule->nodes > 0 &&
             rule->nodes <= GN_MOST_SAMPLES && rule->inner_nodes >= 0 && rule->first_regions > 0 &&
             !how->switches && gn_rule_length(rule) == table_length));
}

typedef struct {
    const char *data;
    const int64_t *stride; // for each axis of the box's space
} gn_box_operand;

// A map among several that touch none of each other's results.
typedef struct {
    const gn_space *space;
    int64_t elements;
    int batch; // elements that a thread takes
    int operands;
    const gn_box_operand *operand;
    int scalars;
    const gn_bits *scalar;
} gn_box_job;

typedef struct {
    const char *cuda_type;
    const char *cuda_definition;
    int boxes;
    const gn_box_job *box;
    bool reads_tables; // as a gather, a search or an interpolation does
} gn_boxes_job;
