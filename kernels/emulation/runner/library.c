#include "emulation/runner/library.h"

#include "emulation/runner/findings.h"
#include "emulation/runner/job.h"
#include "emulation/runner/regions.h"

#include <dlfcn.h>
#include <elf.h>
#include <err.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

typedef struct {
    const char *file;
    const Elf64_Shdr *sections;
    const char *section_names;
    char *loaded;
    char *thread_locals;
} layout;

static void share_with_workers(char *start, size_t bytes) {
    const size_t page = (size_t)getpagesize();
    const size_t before = (uintptr_t)start % page;
    bytes = (before + bytes + page - 1) / page * page;
    start -= before;
    void *copy = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (copy == MAP_FAILED || mremap(memcpy(copy, start, bytes), bytes, bytes,
                                     MREMAP_MAYMOVE | MREMAP_FIXED, start) == MAP_FAILED) {
        err(EXIT_FAILURE, "the emulator cannot share the module's variables");
    }
}

// Tables of addresses are written once, by the loader.
static bool is_written(const layout *library, const Elf64_Shdr *section) {
    return (section->sh_flags & SHF_WRITE) &&
           strcmp(library->section_names + section->sh_name, ".data.rel.ro") != 0;
}

static void add_symbols(const layout *library, const Elf64_Shdr *table) {
    const Elf64_Sym *symbols = (const Elf64_Sym *)(library->file + table->sh_offset);
    const char *names = library->file + library->sections[table->sh_link].sh_offset;
    const size_t count = table->sh_size / sizeof *symbols;
    for (const Elf64_Sym *each = symbols; each < symbols + count; each++) {
        const int type = ELF64_ST_TYPE(each->st_info);
        const char *name = names + each->st_name;
        if (each->st_shndx == SHN_UNDEF || each->st_shndx >= SHN_LORESERVE) {
            continue;
        }
        if (type == STT_TLS) {
            // The guard of a variable with a constructor must not be filled with junk.
            const bool is_guard = !strncmp(name, "_ZGV", 4) || !strcmp(name, "__tls_guard");
            gn_add_region(library->thread_locals + each->st_value, each->st_size,
                          is_guard ? GN_OTHER_MEMORY : GN_STATIC_SHARED, NULL);
            gn_name_regions(library->thread_locals + each->st_value, name);
        } else if (type == STT_OBJECT && is_written(library, &library->sections[each->st_shndx])) {
            gn_add_region(library->loaded + each->st_value, each->st_size, GN_UNLISTED, NULL);
            gn_name_regions(library->loaded + each->st_value, name);
        }
    }
}

static gn_emulated_variable *add_variables(void *handle) {
    gn_emulated_variable *variables = gn_reserve(gn_job->variables * sizeof *variables, false);
    for (int i = 0; i < gn_job->variables; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "gn_variable_%d", i);
        const gn_emulated_variable *found = dlsym(handle, name);
        if (found) {
            variables[i] = *found;
            char *start = (char *)found->address;
            gn_add_region(start, found->bytes, GN_VARIABLE,
                          gn_new_history(start, found->bytes, found->alignment, false));
        }
    }
    return variables;
}

gn_library gn_open_library(const char *path) {
    void *handle = dlopen(path, RTLD_NOW);
    struct link_map *map = NULL;
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, (void *)&map) != 0) {
        const char *cause = dlerror();
        errx(EXIT_FAILURE, "it uses what cannot be emulated:%s", cause + strcspn(cause, " "));
    }
    gn_library_base = map->l_addr;
    // A search finds these before the same ones from the table of symbols.
    gn_emulated_variable *variables = add_variables(handle);
    const int descriptor = open(path, O_RDONLY);
    const char *file = descriptor < 0 ? MAP_FAILED
                                      : mmap(NULL, lseek(descriptor, 0, SEEK_END), PROT_READ,
                                             MAP_PRIVATE, descriptor, 0);
    if (file == MAP_FAILED) {
        err(EXIT_FAILURE, "the emulator cannot read the compiled kernel");
    }
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)file;
    const Elf64_Shdr *sections = (const Elf64_Shdr *)(file + header->e_shoff);
    layout library = {file, sections, file + sections[header->e_shstrndx].sh_offset,
                      (char *)map->l_addr, NULL}; // NOLINT(performance-no-int-to-ptr)
    // Asking for one thread-local variable allocates them all.
    if (!dlsym(handle, "gn_thread_local") ||
        dlinfo(handle, RTLD_DI_TLS_DATA, (void *)&library.thread_locals) != 0) {
        errx(EXIT_FAILURE, "the emulator cannot find the kernel's shared memory");
    }
    for (const Elf64_Shdr *each = sections; each < sections + header->e_shnum; each++) {
        const bool is_loaded =
            (each->sh_flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC && each->sh_size;
        if (each->sh_type == SHT_SYMTAB) {
            add_symbols(&library, each);
        } else if (is_loaded && is_written(&library, each)) {
            share_with_workers(library.loaded + each->sh_addr, each->sh_size);
        } else if (is_loaded) {
            gn_add_region(library.loaded + each->sh_addr, each->sh_size, GN_OTHER_MEMORY, NULL);
        }
    }
    return (gn_library){dlsym(handle, "gn_kernel"), variables};
}
