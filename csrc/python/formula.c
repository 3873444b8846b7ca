// Builds a gn_formula from the Tape of gpunum/_codegen/tape.py.
#include "python/formula.h"

#include "cpu/chain.h"
#include "cpu/own_loops.h"
#include "python/fields.h"
#include "python/ufunc_loop.h"

static const char capsule_name[] = "gpunum.formula";

enum {
    MOST_PLACES = 1 << 15, // their addresses lie on a thread's stack
    OPERATIONS = 4000,     // of a formula, on which compiled code saves the time of one of Python's
    MANY_ENTRIES = 40,     // which double the compiler's time
};

int64_t gnpy_compiling_cost = 400000;

const gn_formula *gnpy_formula_in(PyObject *capsule) {
    return PyCapsule_GetPointer(capsule, capsule_name);
}

static void destroy(PyObject *capsule) {
    Py_XDECREF(PyCapsule_GetContext(capsule));
}

// The loop is a ufunc, or the name of one of ours.
static bool read_entry(gnpy_reader *reader, PyObject *record, bool fastmath, gn_tape_entry *entry) {
    PyObject *loop = gnpy_field(reader, record, "loop");
    PyObject *const *arguments = gnpy_items_field(reader, record, "arguments", &entry->arguments);
    const int count = entry->arguments;
    if (!gnpy_reader_expect(loop && count > 0 && count <= GN_MAX_ENTRY_ARGUMENTS,
                            "an entry has too few or too many arguments")) {
        return false;
    }
    for (int i = 0; i < count; i++) {
        entry->place[i] = gnpy_count_field(arguments[i], "place");
        entry->dtype[i] = gnpy_dtype_field(arguments[i], "dtype");
        const bool uniform = gnpy_integer_field(arguments[i], "uniform");
        entry->stride[i] = uniform ? 0 : gn_dtype_size(entry->dtype[i]);
    }
    if (PyErr_Occurred() || !PyUnicode_Check(loop)) {
        return !PyErr_Occurred() && gnpy_borrow_loop(loop, fastmath, entry);
    }
    const char *name = PyUnicode_AsUTF8(loop);
    return gnpy_reader_expect(name && gn_own_loop(name, entry), "an entry does not suit its loop");
}

static void note_strides(gn_formula *formula, const gn_tape_entry *entry) {
    for (int i = 0; i < entry->arguments; i++) {
        if (entry->place[i] >= 0 && entry->place[i] < formula->inputs + formula->outputs) {
            formula->stride[entry->place[i]] = entry->stride[i];
        }
    }
}

static gn_formula *read_formula(gnpy_reader *reader, PyObject *record) {
    int count = 0;
    PyObject *const *entries = gnpy_items_field(reader, record, "entries", &count);
    gn_formula *formula =
        gnpy_reader_room(reader, 1, sizeof *formula + count * sizeof(gn_tape_entry));
    if (!formula) {
        return NULL;
    }
    *formula =
        (gn_formula){.inputs = gnpy_count_field(record, "inputs"),
                     .scalars = gnpy_count_field(record, "scalars"),
                     .registers = gnpy_count_field(record, "registers"),
                     .uniform_inputs = (uint64_t)gnpy_integer_field(record, "uniform_inputs"),
                     .weight = gnpy_integer_field(record, "weight"),
                     .float64_weight = gnpy_integer_field(record, "float64_weight"),
                     .scalar_weight = gnpy_integer_field(record, "scalar_weight"),
                     .cuda_type = gnpy_text_field(reader, record, "cuda_type"),
                     .cuda_definition = gnpy_text_field(reader, record, "cuda_definition"),
                     .entries = count};
    PyObject *const *outputs = gnpy_items_field(reader, record, "outputs", &formula->outputs);
    bool ok = gnpy_reader_expect(formula->inputs >= 0 && formula->inputs <= GN_MAX_INPUTS &&
                                     formula->outputs <= GN_MAX_OUTPUTS && formula->scalars >= 0 &&
                                     formula->registers >= 0 &&
                                     (int64_t)formula->scalars + formula->registers <= MOST_PLACES,
                                 "a formula has too many operands");
    for (int i = 0; ok && i < formula->outputs; i++) {
        formula->output_dtype[i] = gnpy_dtype_field(outputs[i], "dtype");
    }
    const bool fastmath = gnpy_integer_field(record, "fastmath");
    for (int i = 0; ok && i < count; i++) {
        ok = read_entry(reader, entries[i], fastmath, &formula->entry[i]);
        if (ok) {
            note_strides(formula, &formula->entry[i]);
        }
    }
    gn_link *links = PyErr_Occurred()
                         ? NULL
                         : gnpy_reader_room(reader, count, GN_LINKS_PER_ENTRY * sizeof *links);
    if (!links) {
        return NULL;
    }
    gn_find_chains(formula, links);
    formula->compilation =
        gnpy_reader_room(reader, 1, sizeof(gn_tape_compilation) + sizeof(gn_compiled_tape) + count);
    PyObject *compile = formula->compilation ? gnpy_field(reader, record, "compile") : NULL;
    if (compile) {
        *formula->compilation = (gn_tape_compilation){.compile = compile};
    }
    return compile ? formula : NULL;
}

// The inputs that have one value along the command's fastest axis.
static uint64_t repeated_inputs(const gn_command *command) {
    const gn_space *space = &command->space;
    int fastest = space->rank - 1;
    while (fastest > 0 && space->shape[space->order[fastest]] == 1) {
        fastest--;
    }
    uint64_t inputs = 0;
    for (int i = 0; fastest >= 0 && i < command->formula->inputs && i < command->inputs; i++) {
        inputs |= (uint64_t)(command->access[i].stride[space->order[fastest]] == 0) << i;
    }
    return inputs & command->formula->chained_inputs & ~command->formula->uniform_inputs;
}

static bool compile(const gn_command *command) {
    gn_tape_compilation *compilation = command->formula->compilation;
    gn_compiled_tape *tape = (gn_compiled_tape *)(compilation + 1);
    compilation->work = -INFINITY;
    tape->repeated = repeated_inputs(command);
    PyObject *made =
        PyObject_CallFunction(compilation->compile, "K", (unsigned long long)tape->repeated);
    unsigned long address = 0;
    const char *lengths = NULL;
    Py_ssize_t count = 0;
    if (made && made != Py_None && PyArg_ParseTuple(made, "ky#", &address, &lengths, &count) &&
        count == command->formula->entries) {
        memcpy((void *)&tape->run, &address, sizeof tape->run);
        memcpy(tape->length, lengths, count);
        compilation->tape = tape;
    }
    Py_XDECREF(made);
    return !PyErr_Occurred();
}

bool gnpy_compile_formulas(const gn_program *program, int threads) {
    bool ok = true;
    for (int i = 0; ok && i < program->commands; i++) {
        const gn_command *command = &program->command[i];
        if (command->fused && command->kind == GN_REDUCE) { // the CPU runs that in their place
            i += command->fused_commands - 1;
            command = command->fused;
        }
        const gn_formula *formula = command->formula;
        if (formula) {
            formula->compilation->work +=
                (command->cost.operations - command->cost.scalar_operations) / threads;
            ok = formula->compilation->work < (double)gnpy_compiling_cost * OPERATIONS *
                                                  (1 + formula->entries / (double)MANY_ENTRIES) ||
                 compile(command);
        }
    }
    return ok;
}

static PyObject *make_formula(PyObject *Py_UNUSED(module), PyObject *record) {
    gnpy_reader reader = {PyList_New(0)};
    gn_formula *formula = reader.kept ? read_formula(&reader, record) : NULL;
    PyObject *capsule = formula ? PyCapsule_New(formula, capsule_name, destroy) : NULL;
    if (capsule) {
        PyCapsule_SetContext(capsule, Py_NewRef(reader.kept));
    }
    Py_XDECREF(reader.kept);
    return capsule;
}

PyMethodDef gnpy_formula_methods[] = {{"make_formula", make_formula, METH_O, NULL},
                                      {NULL, NULL, 0, NULL}};
