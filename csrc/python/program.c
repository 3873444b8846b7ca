#include "python/program.h"

#include "python/errors.h"
#include "python/fields.h"
#include "python/formula.h"
#include "python/ndarray.h"
#include "python/reduce.h"
#include "runtime/execute.h"

#include <structmember.h>

// Exactly `count` integers.
static const int64_t *per_axis(gnpy_reader *reader, PyObject *record, const char *name, int count) {
    int found = 0;
    const int64_t *integers = gnpy_integers_field(reader, record, name, &found);
    return gnpy_reader_expect(found == count, "a field lacks an axis") ? integers : NULL;
}

static bool read_space(gnpy_reader *reader, PyObject *record, gn_space *space) {
    const int64_t *shape = gnpy_integers_field(reader, record, "shape", &space->rank);
    const int64_t *order = per_axis(reader, record, "order", space->rank);
    const int64_t *reduced = per_axis(reader, record, "reduced", space->rank);
    space->outer_axes = gnpy_count_field(record, "outer_axes");
    if (!gnpy_reader_expect(shape && order && reduced && space->rank <= GN_MAX_RANK,
                            "its arrays have too many dimensions")) {
        return false;
    }
    for (int axis = 0; axis < space->rank; axis++) {
        space->shape[axis] = shape[axis];
        space->order[axis] = (int)order[axis];
        space->reduced[axis] = reduced[axis];
    }
    return true;
}

static gn_access read_access(gnpy_reader *reader, PyObject *record, int rank) {
    gn_access access = {.buffer = gnpy_count_field(record, "buffer"),
                        .dtype = gnpy_dtype_field(record, "dtype"),
                        .offset = gnpy_integer_field(record, "offset"),
                        .stride = per_axis(reader, record, "strides", rank),
                        .farthest = gnpy_integer_field(record, "farthest"),
                        .moved_by = gnpy_count_field(record, "moved_by")};
    PyObject *const *records = gnpy_items_field(reader, record, "seams", &access.seams);
    gn_seam *seams = access.seams ? gnpy_reader_room(reader, access.seams, sizeof *seams) : NULL;
    for (int i = 0; seams && i < access.seams; i++) {
        seams[i] = (gn_seam){
            gnpy_integer_field(records[i], "group"), gnpy_integer_field(records[i], "period"),
            gnpy_integer_field(records[i], "cut"), gnpy_integer_field(records[i], "jump")};
    }
    access.seam = seams;
    return access;
}

static void read_accesses(gnpy_reader *reader, PyObject *record, gn_command *command) {
    PyObject *const *inputs = gnpy_items_field(reader, record, "inputs", &command->inputs);
    PyObject *const *outputs = gnpy_items_field(reader, record, "outputs", &command->outputs);
    const int count = command->inputs + command->outputs;
    const int rank = command->space.rank;
    gn_access *access = gnpy_reader_room(reader, count, sizeof *access);
    for (int i = 0; access && i < count; i++) {
        access[i] = read_access(
            reader, i < command->inputs ? inputs[i] : outputs[i - command->inputs], rank);
    }
    command->access = access;
    command->operands = gnpy_reader_room(reader, count, sizeof(gn_operand));
    command->words = gnpy_reader_room(reader, gn_plan_words(rank, count), sizeof(int64_t));
}

static void read_formula(gnpy_reader *reader, PyObject *record, gn_command *command) {
    PyObject *formula = gnpy_field(reader, record, "formula");
    PyObject *capsule = formula ? gnpy_field(reader, formula, "handle") : NULL;
    command->formula = capsule ? gnpy_formula_in(capsule) : NULL;
    int count = 0;
    PyObject *const *scalars = gnpy_items_field(reader, record, "scalars", &count);
    gnpy_reader_expect(count == (command->formula ? command->formula->scalars : 0),
                       "a formula lacks its scalars");
    command->scalar = gnpy_reader_room(reader, count, sizeof *command->scalar);
    for (int i = 0; command->scalar && i < count; i++) {
        command->scalar[i] = (gn_scalar){.is_address = gnpy_integer_field(scalars[i], "is_address"),
                                         .index = gnpy_count_field(scalars[i], "number"),
                                         .constant = gnpy_integer_field(scalars[i], "bits")};
    }
}

static void read_reduction(gnpy_reader *reader, PyObject *record, gn_command *command) {
    PyObject *name = gnpy_field(reader, record, "name");
    const gn_dtype dtype = gnpy_dtype_field(record, "dtype");
    command->reduce.reduction.ddof = gnpy_float_field(record, "ddof");
    if (gnpy_reader_expect(name && command->inputs > 0, "a reduction has no name or input")) {
        const gn_dtype input =
            command->formula ? command->formula->output_dtype[0] : command->access[0].dtype;
        gnpy_describe_reduction(name, input, dtype, &command->space, &command->reduce);
        command->reduce.reduction.sums =
            command->formula && command->outputs > 1 ? command->outputs : 0;
    }
}

static bool read_command(gnpy_reader *reader, PyObject *record, gn_command *command);

static void read_fused(gnpy_reader *reader, PyObject *record, gn_command *command) {
    PyObject *fused = gnpy_field(reader, record, "fused");
    command->fused_commands = gnpy_count_field(record, "fused_commands");
    command->fused = fused ? gnpy_reader_room(reader, 1, sizeof *command) : NULL;
    if (command->fused) {
        read_command(reader, fused, command->fused);
    }
}

static void read_fused_kernel(gnpy_reader *reader, PyObject *record, gn_fused_kernel *fused) {
    PyObject *kernel = gnpy_field(reader, record, "fused_kernel");
    if (kernel) {
        fused->batch = gnpy_integers_field(reader, kernel, "batches", &fused->boxes);
        fused->cuda_type = gnpy_text_field(reader, kernel, "name");
        fused->cuda_definition = gnpy_text_field(reader, kernel, "source");
    }
}

static gn_error_kind read_error_kind(PyObject *record) {
    PyObject *type = PyErr_Occurred() ? NULL : PyObject_GetAttrString(record, "error");
    Py_XDECREF(type); // only its identity is needed
    if (type == PyExc_IndexError) {
        return GN_ERROR_INDEX;
    }
    return type == PyExc_ZeroDivisionError ? GN_ERROR_ZERO_DIVISION : GN_ERROR_VALUE;
}

static gn_integrate_command read_integral(PyObject *record, int parts) {
    return (gn_integrate_command){
        .rtol = gnpy_count_field(record, "rtol"),
        .atol = gnpy_count_field(record, "atol"),
        .limit = gnpy_count_field(record, "limit"),
        .points = gnpy_count_field(record, "points"),
        .how = {.single = gnpy_integer_field(record, "single"),
                .parts = parts,
                .is_complex = gnpy_integer_field(record, "is_complex") != 0,
                .switches = gnpy_count_field(record, "switches"),
                .has_turns = gnpy_integer_field(record, "has_turns") != 0,
                .is_blind = gnpy_integer_field(record, "is_blind"),
                .forgives = gnpy_integer_field(record, "forgives")},
        .rule = {NULL, gnpy_count_field(record, "dimensions"), gnpy_count_field(record, "nodes"),
                 gnpy_count_field(record, "inner_nodes"),
                 gnpy_count_field(record, "first_regions")},
        .samples = gnpy_float_field(record, "samples")};
}

static void read_particulars(gnpy_reader *reader, PyObject *record, gn_command *command) {
    PyObject *coefficients = NULL;
    switch (command->kind) {
    case GN_MAP:
        read_fused(reader, record, command);
        read_fused_kernel(reader, record, &command->fused_kernel);
        command->is_optional = gnpy_integer_field(record, "is_optional");
        break;
    case GN_ARANGE:
        command->arange = (gn_arange){0, 1};
        break;
    case GN_REDUCE:
        read_reduction(reader, record, command);
        read_fused(reader, record, command);
        break;
    case GN_DOT:
        command->reduce = gn_dot_job(gnpy_dtype_field(record, "dtype"));
        break;
    case GN_POLY:
        coefficients = gnpy_field(reader, record, "coefficients");
        command->poly = (gn_poly_command){
            read_access(reader, coefficients ? coefficients : Py_None, 1),
            gnpy_integer_field(record, "count"), gnpy_dtype_field(record, "dtype"),
            gnpy_integer_field(record, "compensated")};
        break;
    case GN_INTEGRATE:
        command->integrate = read_integral(record, command->outputs / GN_INTEGRAL_RESULTS);
        break;
    case GN_CHECK:
        command->check =
            (gn_check_command){gnpy_count_field(record, "flag"),
                               gnpy_text_field(reader, record, "failure"), read_error_kind(record)};
        break;
    case GN_SCAN:
        command->scan = (gn_scan_op)gnpy_count_field(record, "op");
        break;
    case GN_SCATTER:
        command->scatter = (gn_scattering){(gn_scatter_op)gnpy_count_field(record, "op"),
                                           gnpy_integer_field(record, "length")};
        break;
    case GN_SPARSE:
        command->sparse.matrix.width = gnpy_integer_field(record, "width");
        break;
    case GN_DRAW:
        command->draw.method = (gn_draw_method)gnpy_count_field(record, "method");
        break;
    default:
        gnpy_reader_expect(false, "a command is of no known kind");
    }
}

static bool read_command(gnpy_reader *reader, PyObject *record, gn_command *command) {
    command->kind = (gn_command_kind)gnpy_count_field(record, "kind");
    PyObject *space = gnpy_field(reader, record, "space");
    if (read_space(reader, space ? space : Py_None, &command->space)) {
        read_accesses(reader, record, command);
        read_formula(reader, record, command);
        read_particulars(reader, record, command);
    }
    return !PyErr_Occurred();
}

// A result's strides must be gapless, since it is allocated by its size alone.
static bool read_layout(gnpy_reader *reader, PyObject *record, gn_buffer *buffer) {
    gn_view view = {.dtype = gnpy_dtype_field(record, "dtype")};
    buffer->shape = gnpy_integers_field(reader, record, "shape", &view.rank);
    buffer->stride = per_axis(reader, record, "strides", view.rank);
    bool ok = gnpy_reader_expect(buffer->stride && view.rank <= NPY_MAXDIMS,
                                 "a result has too many axes");
    for (int axis = 0; ok && axis < view.rank; axis++) {
        view.shape[axis] = buffer->shape[axis];
        view.stride[axis] = buffer->stride[axis];
        ok = gnpy_reader_expect(view.shape[axis] >= 0, "a result has a negative length");
    }
    buffer->dtype = view.dtype;
    buffer->rank = view.rank;
    return ok && gnpy_check_size(&view) &&
           gnpy_reader_expect(
               gn_extent_holds((gn_extent){0, gn_view_bytes(&view)}, gn_view_extent(&view)),
               "a result has gaps");
}

static bool read_buffers(gnpy_reader *reader, PyObject *record, gn_program *program) {
    PyObject *const *buffers = gnpy_items_field(reader, record, "buffers", &program->buffers);
    program->buffer = gnpy_reader_room(reader, program->buffers, sizeof *program->buffer);
    bool ok = program->buffer != NULL;
    for (int i = 0; ok && i < program->buffers; i++) {
        gn_buffer *buffer = &program->buffer[i];
        buffer->role = (gn_role)gnpy_count_field(buffers[i], "role");
        buffer->bytes = gnpy_integer_field(buffers[i], "size");
        program->arguments += gn_is_argument(buffer->role);
        program->results += buffer->role == GN_RESULT;
        const int in = buffer->lies_in = gnpy_count_field(buffers[i], "lies_in");
        ok = gnpy_reader_expect(buffer->role <= GN_UPDATED, "a buffer has no known role") &&
             gnpy_reader_expect(in < 0 || (in < i && program->buffer[in].role == GN_UPDATED),
                                "a result lies in no argument that is updated") &&
             (buffer->role != GN_RESULT || read_layout(reader, buffers[i], buffer));
    }
    return ok;
}

static bool read_program(gnpy_reader *reader, PyObject *record, gnpy_program *self) {
    gn_program *program = &self->program;
    int count = 0;
    PyObject *const *commands = gnpy_items_field(reader, record, "commands", &count);
    program->command = gnpy_reader_room(reader, count, sizeof *program->command);
    program->commands = program->command ? count : 0;
    program->is_kept = true;
    bool ok = read_buffers(reader, record, program);
    for (int i = 0; ok && i < count; i++) {
        ok = read_command(reader, commands[i], &program->command[i]);
    }
    if (!ok || !gnpy_succeeded(gn_program_prepare(program))) {
        return false;
    }
    program->cost.compile_seconds = gnpy_float_field(record, "compile_seconds");
    program->cost.longest_compile_seconds = gnpy_float_field(record, "longest_compile_seconds");
    self->calls_scipy = gnpy_integer_field(record, "calls_scipy");
    return !PyErr_Occurred();
}

static PyObject *create(PyTypeObject *type, PyObject *arguments, PyObject *Py_UNUSED(keywords)) {
    PyObject *record = NULL;
    PyObject *notes = NULL;
    gnpy_program *self = PyArg_ParseTuple(arguments, "OO", &record, &notes)
                             ? (gnpy_program *)type->tp_alloc(type, 0)
                             : NULL;
    if (self) {
        self->notes = Py_NewRef(notes);
        self->kept = PyList_New(0);
        if (!self->kept || !read_program(&(gnpy_reader){self->kept}, record, self)) {
            Py_CLEAR(self);
        }
    }
    return (PyObject *)self;
}

static void deallocate(PyObject *object) {
    gnpy_program *self = (gnpy_program *)object;
    gn_program_forget_runs(&self->program);
    Py_XDECREF(self->kept);
    Py_XDECREF(self->notes);
    Py_TYPE(object)->tp_free(object);
}

static PyMemberDef members[] = {
    {"notes", T_OBJECT_EX, offsetof(gnpy_program, notes), READONLY, NULL}, {NULL, 0, 0, 0, NULL}};

PyTypeObject gnpy_program_type = {
    .ob_base = {PyObject_HEAD_INIT(NULL) 0},
    .tp_name = "gpunum._core.Program",
    .tp_basicsize = sizeof(gnpy_program),
    .tp_flags = Py_TPFLAGS_DEFAULT,
    .tp_new = create,
    .tp_dealloc = deallocate,
    .tp_members = members,
};
