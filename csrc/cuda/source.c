// Writes the few lines of CUDA that instantiate a skeleton.
#include "cuda/kernel.h"

#include <stdio.h>
#include <stdlib.h>

const char *gn_dtype_symbol(gn_dtype dtype) {
#define SYMBOL(NAME, name, kind, size) "GN_" #NAME,
    static const char *const symbols[] = {GN_DTYPE_TABLE(SYMBOL)};
#undef SYMBOL
    return symbols[dtype];
}

static const struct {
    const char *header;
    const char *call; // up to its map, with a %d for each constant
    const char *map;  // its type, with a %s for the job's
    bool reduces;
} skeletons[] = {
    [GN_MAP_ELEMENTS] = {"map/map", "    map_elements<%d, %d, %d>(tiling, positions, ", "%s",
                         false},
    [GN_MAP_BOXES] = {"map/boxes", "    map_boxes(tiling, ", "%s", false},
    [GN_REDUCE_SHORT] = {"reduce/short", "    reduce_short<R, %d, %d>(tiling, ending, positions, ",
                         "%s", true},
    [GN_REDUCE_LONG] = {"reduce/long",
                        "    reduce_long<R, %d, %d, %d, %d>(tiling, ending, positions, ", "%s",
                        true},
    [GN_REDUCE_DENSE] = {"reduce/dense",
                         "    reduce_dense<R, %d, %d, %d>(tiling, ending, positions, ", "Dense<%s>",
                         true},
    [GN_REDUCE_SERIAL] = {"reduce/serial", "    reduce_serial<R>(tiling, ending, positions, ", "%s",
                          true},
    [GN_MERGE_PARTIALS] = {"reduce/tree", "    merge_partials<R>(tiling, ending, ", "%s", true},
    [GN_INTEGRATE_BATCH] = {"integrate/adaptive", "    integrate_batch<%d>(tiling, ", "%s", false},
    [GN_REFINE_TILES] = {"integrate/cubature", "    refine_tiles<%d, %d>(tiling, ", "%s", false},
    [GN_SCATTER_ELEMENTS] = {"map/scatter",
                             "    scatter_elements<%d, %d, %d, %d>(tiling, positions, ",
                             "Scattering<%s>", false},
    [GN_SCAN_SEQUENCES] = {"scan/scan", "    scan_sequences<%d, %d, %d, %d>(tiling, positions, ",
                           "Scanning<%s>", false},
    [GN_TAKE_ROUNDS] = {"loop/rounds", "    take_rounds<%d, %d>(", "%s", false},
    [GN_RUN_TILES] = {"map/tiles", "    run_tiles(tiling, ", "%s", false},
};

static bool reduces(const gn_kernel_spec *spec) {
    return skeletons[spec->skeleton].reduces;
}

// NOLINTBEGIN(cert-err33-c): the stream remembers a failed write, and is asked once, at the end.
static void write_operand_type(FILE *text, const gn_operand_form *form) {
    static const char *const packings[] = {"GN_SCATTERED", "GN_PACKED",        "GN_REPEATED",
                                           "GN_COUNTING",  "GN_FIRST_OF_PAIR", "GN_SECOND_OF_PAIR"};
    const bool rolled = form->seams[GN_OUTER] + form->seams[GN_INNER] > 0;
    if (rolled) {
        fprintf(text, "Rolled<%d, %d, ", form->seams[GN_OUTER], form->seams[GN_INNER]);
    }
    fprintf(text, "Operand<%s, %d, %d, %d, %s, %s>", gn_dtype_symbol(form->dtype),
            form->rank[GN_OUTER], form->rank[GN_REDUCED], form->rank[GN_INNER],
            packings[form->packing], form->reused ? "true" : "false");
    fputs(rolled ? ">" : "", text);
}

// With `between` after each but the last.
static void write_parameters(FILE *text, const gn_kernel_spec *spec, const char *between) {
    fprintf(text, "    const gn_tiling tiling%s\n    const gn_ending ending%s\n", between, between);
    fprintf(text, "    const Walk<%d> positions%s\n", spec->position_rank, between);
    fputs("    const ", text);
    fprintf(text, skeletons[spec->skeleton].map, spec->map_header ? spec->map_type : "gn_partials");
    fputs(" map", text);
    for (int i = 0; i < spec->inputs; i++) {
        fprintf(text, "%s\n    const ", between);
        write_operand_type(text, &spec->form[i]);
        fprintf(text, " input%d", i);
    }
    for (int i = 0; i < spec->outputs; i++) {
        fprintf(text, "%s\n    const Output<%d, ", between,
                reduces(spec) && !spec->sums ? (int)spec->statistic[i] : i);
        write_operand_type(text, &spec->form[spec->inputs + i]);
        fprintf(text, "> output%d", i);
    }
}

static void write_name(FILE *text, const gn_kernel_spec *spec) {
    fputs("extern \"C\" __global__ void __launch_bounds__(GN_BLOCK", text);
    if (spec->min_blocks) {
        fprintf(text, ", %d", spec->min_blocks);
    }
    fputs(") gpunum_kernel(\n", text);
}

static void write_head(FILE *text, const gn_kernel_spec *spec) {
    write_name(text, spec);
    write_parameters(text, spec, ",");
    fputs(") {\n", text);
}

static void write_head_with_block(FILE *text, const gn_kernel_spec *spec, int block_bytes) {
    fputs("struct Parameters {\n", text);
    write_parameters(text, spec, ";");
    fprintf(text, ";\n};\nstatic_assert(sizeof(Parameters) == %d);\n", block_bytes);
    write_name(text, spec);
    fputs("    const Parameters *__restrict__ block) {\n", text);
    fputs("    const auto &[tiling, ending, positions, map", text);
    for (int i = 0; i < spec->inputs; i++) {
        fprintf(text, ", input%d", i);
    }
    for (int i = 0; i < spec->outputs; i++) {
        fprintf(text, ", output%d", i);
    }
    fputs("] = *block;\n", text);
}

static void write_body(FILE *text, const gn_kernel_spec *spec) {
    if (spec->sums) {
        fprintf(text, "    using R = Sums<gn_statistic(%d), %d, %s, %s>;\n", (int)*spec->statistic,
                spec->sums, gn_dtype_symbol(spec->element), gn_dtype_symbol(spec->result));
    } else if (reduces(spec)) {
        fprintf(text, "    using R = Reducer<gn_reducer(%d), %d, %s, %s>;\n", (int)spec->reducer,
                gn_state_words(spec->reducer), gn_dtype_symbol(spec->element),
                gn_dtype_symbol(spec->result));
    }
    fprintf(text, skeletons[spec->skeleton].call, spec->constant[0], spec->constant[1],
            spec->constant[2], spec->constant[3]);
    fputs("map, bundle(", text);
    for (int i = 0; i < spec->outputs; i++) {
        fprintf(text, "%soutput%d", i ? ", " : "", i);
    }
    fputs(")", text);
    for (int i = 0; i < spec->inputs; i++) {
        fprintf(text, ", input%d", i);
    }
    fputs(");\n", text);
}

char *gn_kernel_source(const gn_kernel_spec *spec, const char *definition, int block_bytes) {
    char *source = NULL;
    size_t length = 0;
    FILE *text = open_memstream(&source, &length);
    if (!text) {
        return NULL;
    }
    fprintf(text, "#include \"%s.cuh\"\n", skeletons[spec->skeleton].header);
    if (spec->map_header) {
        fprintf(text, "#include \"%s\"\n", spec->map_header);
    }
    fputs(spec->sums ? "#include \"reduce/sums.cuh\"\n" : "", text);
    fputs(definition ? definition : "", text);
    if (block_bytes) {
        write_head_with_block(text, spec, block_bytes);
    } else {
        write_head(text, spec);
    }
    write_body(text, spec);
    fputs("}\n", text);
    const bool failed = ferror(text);
    if (fclose(text) != 0 || failed) {
        free(source);
        return NULL;
    }
    return source;
}
// NOLINTEND(cert-err33-c)
