#include "runtime/cost.h"

// A step of a tape loads and stores, so it takes about as long as this many bare multiply-adds.
static const double operations_per_weight = 3.5;
// What an integration rule does with each sample.
static const double rule_weight = 16;
// Two conversions, a product, and a sum of twice the width.
static const double dot_operations = 6;
// Ten operations a step recover its rounding errors, and an eleventh accumulates them.
static const double compensated_operations = 11;

// These take one element at a time.
static const double sparse_term_weight = 2;
static const double draw_weights[] = {
    [GN_PCG_UNIFORM] = 4, [GN_PCG_NORMAL] = 8, [GN_TWISTER_UNIFORM] = 4, [GN_TWISTER_NORMAL] = 16};

static double reducer_operations(gn_reducer reducer) {
    if (reducer == GN_FLOAT_PRODUCT) {
        return 24;
    }
    return reducer == GN_MOMENTS || reducer == GN_NAN_MOMENTS ? 8 : 2;
}

static gn_cost plain_cost(double operations, gn_dtype dtype, bool in_float64) {
    return (gn_cost){.operations = operations,
                     .float64_operations = in_float64 || dtype == GN_FLOAT64 ? operations : 0,
                     .serial_steps = 1,
                     .dtype = dtype};
}

static gn_cost formula_cost(const gn_command *command) {
    const gn_formula *formula = command->formula;
    const bool integrates = command->kind == GN_INTEGRATE;
    const bool rounds =
        command->kind == GN_REDUCE && !gn_is_exact(command->reduce.reduction.reducer);
    const double rule = integrates ? rule_weight : 0;
    const double samples = integrates ? command->integrate.samples : 1;
    const double each = samples * operations_per_weight;
    gn_cost cost = {.operations = each * ((double)formula->weight + 1 + rule),
                    .float64_operations = each * ((double)formula->float64_weight + rounds + rule),
                    .scalar_operations = samples * (double)formula->scalar_weight,
                    .dtype = formula->float64_weight || integrates ? GN_FLOAT64 : GN_FLOAT32};
    cost.serial_steps = integrates ? cost.operations : 1;
    return cost;
}

// For one element of the command's space.
static gn_cost element_cost(const gn_command *command) {
    if (command->formula) {
        return formula_cost(command);
    }
    const gn_reduction *reduction = &command->reduce.reduction;
    switch (command->kind) {
    case GN_REDUCE:
        return plain_cost(reducer_operations(reduction->reducer), reduction->result,
                          !gn_is_exact(reduction->reducer));
    case GN_DOT:
        return plain_cost(dot_operations, reduction->result, gn_is_float(reduction->result));
    case GN_POLY: {
        const double steps = (double)command->poly.count;
        gn_cost cost = plain_cost(steps * (command->poly.compensated ? compensated_operations : 1),
                                  command->poly.dtype, false);
        cost.serial_steps = steps;
        return cost;
    }
    case GN_SPARSE: {
        const gn_sparse *a = &command->sparse.matrix;
        const double terms = 1 + (double)a->entries / (double)a->rows;
        gn_cost cost = plain_cost(dot_operations * terms, GN_FLOAT64, true);
        cost.scalar_operations = sparse_term_weight * terms;
        return cost;
    }
    case GN_DRAW: {
        const double weight = draw_weights[command->draw.method];
        gn_cost cost = plain_cost(weight, GN_FLOAT64, false);
        cost.scalar_operations = weight;
        return cost;
    }
    case GN_CHECK:
        return plain_cost(0, GN_BOOL, false);
    default:
        return plain_cost(1, command->access[command->inputs].dtype, false);
    }
}

static void add_traffic(gn_cost *cost, gn_buffer *buffers, const gn_access *access, int rank,
                        const int64_t *shape) {
    const bool has_memory = !buffers || buffers[access->buffer].role != GN_COUNTER;
    double bytes = has_memory ? (double)gn_dtype_size(access->dtype) : 0;
    double repeats = 1;
    for (int axis = 0; axis < rank; axis++) {
        *(access->stride[axis] ? &bytes : &repeats) *= (double)shape[axis];
    }
    cost->bytes += bytes;
    if (buffers) {
        buffers[access->buffer].traffic += bytes;
        buffers[access->buffer].demand += bytes * repeats;
    }
}

gn_cost gn_command_cost(const gn_command *command, gn_buffer *buffers) {
    const gn_space *space = &command->space;
    double elements = 1;
    for (int axis = 0; axis < space->rank; axis++) {
        elements *= (double)space->shape[axis];
    }
    gn_cost cost = element_cost(command);
    cost.operations *= elements;
    cost.float64_operations *= elements;
    cost.scalar_operations *= elements;
    for (int i = 0; i < command->inputs + command->outputs; i++) {
        add_traffic(&cost, buffers, &command->access[i], space->rank, space->shape);
    }
    if (command->kind == GN_POLY) {
        add_traffic(&cost, buffers, &command->poly.coefficients, 1, &command->poly.count);
    }
    return cost;
}
