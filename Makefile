# Every target sets up what it needs. To use an environment that has it all already, with no network:
#   make test VENV=/path/to/it PIP_FLAGS="--no-build-isolation --no-deps"
PYTHON ?= python3
VENV ?= .venv
PIP_FLAGS ?=
PYTEST_FLAGS ?=

RUN := $(VENV)/bin/python
PYTEST := $(RUN) -P -m pytest -q -n auto --maxprocesses 16 $(PYTEST_FLAGS)
INSTALLED := $(VENV)/.gpunum-installed
PLOTTING := $(VENV)/.gpunum-plotting
LINTERS := $(VENV)/.gpunum-linters
PACKAGING := $(VENV)/.gpunum-packaging
EXTENSION := $(wildcard csrc/*/*.[ch] kernels/portable/*.h)
KERNELS := $(wildcard kernels/*.cuh kernels/*/*.cuh tests/*.cuh)
LIBC := $(wildcard kernels/user/libc/*)
EMULATOR := $(shell find kernels/emulation -name '*.[ch]')
TEST_C := $(wildcard tests/stand_ins/*.[ch] tests/*.cu)
ALL_C := $(EXTENSION) $(wildcard kernels/host/*.h kernels/loop/*.h) $(KERNELS) $(LIBC) $(EMULATOR) $(TEST_C)

.PHONY: demo test test-sweeps test-emulated test-sanitized test-races test-compilers test-newest \
    test-gpu-sanitized test-gpu-memcheck test-gpu-racecheck test-package wheel notebooks bench lint format clean

demo: $(INSTALLED)
	$(RUN) -m gpunum demo

# The GPU tests that are emulated on every run.
EMULATED := --emulate -m "not slow" tests/test_kernels.py tests/test_streaming.py \
    tests/test_uploads.py tests/test_fuse_rolls.py tests/test_programs.py tests/test_fuse_endings.py \
    'tests/test_whole_programs.py::test_as_in_numpy[cuda-host-heat]' \
    'tests/test_whole_programs.py::test_as_in_numpy[cuda-resident-a_sweep_along_the_last_axis]' \
    tests/test_loops_on_gpu.py tests/test_loops_repeated.py \
    tests/test_fuse_segments.py::test_arguments_that_overlap \
    tests/test_same_bits.py::test_gaps_signs_and_alignment_do_not_matter \
    tests/test_same_bits.py::test_the_order_is_the_documented_one \
    tests/test_same_bits.py::test_partial_states_that_exceed_the_limit
test: $(INSTALLED)
	$(PYTEST)
	$(PYTEST) $(EMULATED)

test-sweeps: $(INSTALLED)
	$(PYTEST) --whole-sweeps -o faulthandler_timeout=0 \
	    tests/test_fuse_keywords.py tests/test_rules.py tests/test_libraries_sweep.py \
	    tests/test_convert_random.py tests/test_numpys_own.py tests/test_loops_numbers.py \
	    tests/test_loops_random.py tests/test_loops_shared.py tests/test_loops_on_gpu.py \
	    tests/test_fuse_chains.py tests/test_scipy_filters.py tests/test_compiling.py tests/test_faults.py \
	    tests/test_drivers.py

test-emulated: $(INSTALLED)
	$(PYTEST) --emulate

# `make notebooks KEEP=--inplace` stores the new outputs.
KEEP ?= --output-dir build/notebooks
notebooks: $(PLOTTING)
	ls notebooks/*.ipynb | PATH="$(abspath $(VENV))/bin:$$PATH" xargs -n 1 -P 2 \
	    $(RUN) -m nbconvert --to notebook --execute $(KEEP) --log-level WARN \
	    --ExecutePreprocessor.record_timing=False

bench: $(PLOTTING)
	$(RUN) benchmarks/run.py $(BENCH_FLAGS)

# Python itself leaks at exit, and CUDA maps memory where ASan would put its guard.
SANITIZED = PYTHONPATH=$(CURDIR)/build/sanitized/lib PYTHONMALLOC=malloc \
    LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
    ASAN_OPTIONS=detect_leaks=0:protect_shadow_gap=0:allocator_may_return_null=1:malloc_context_size=0
# These wait for compilers and for other processes, and reach little C that the rest do not.
UNSANITIZED := threads run dask module_textbook module_races module_unwritten module_whole_files
test-sanitized: $(INSTALLED)
	GPUNUM_SANITIZE=address,undefined $(RUN) setup.py -q build \
	    --build-base build/sanitized --build-lib build/sanitized/lib
	$(SANITIZED) $(PYTEST) -m "not slow and not gpu" $(UNSANITIZED:%=--ignore tests/test_%.py)
	$(SANITIZED) STAND_IN_ORDER=reverse $(PYTEST) --capture=sys $(EMULATED)

# ThreadSanitizer needs a fixed layout of memory. When pytest's watchdog thread ends, glibc frees
# what finished threads have left, under a lock that ThreadSanitizer cannot see.
test-races: $(INSTALLED)
	GPUNUM_SANITIZE=thread $(RUN) setup.py -q build \
	    --build-base build/races --build-lib build/races/lib
	PYTHONPATH=$(CURDIR)/build/races/lib OPENBLAS_NUM_THREADS=1 \
	    TSAN_OPTIONS=halt_on_error=1:suppressions=$(CURDIR)/tests/races.supp \
	    timeout 600 setarch -R env LD_PRELOAD="$$($(CC) -print-file-name=libtsan.so)" \
	    $(RUN) -P -m pytest -q -o faulthandler_timeout=0 tests/test_threads.py -m "not slow and not gpu"

# The oldest GCC, NumPy and NVRTC that gpunum supports, together; and clang. Neither may warn.
OLD_GCC ?= build/gcc-8/bin/x86_64-conda-linux-gnu-gcc
OLDEST := build/oldest/bin/python
QUICK := tests/test_same_bits.py tests/test_reduce.py tests/test_matvec.py tests/test_polyval.py \
    tests/test_fuse_operations.py tests/test_fuse_functions.py tests/test_fuse_sine.py \
    tests/test_device_array_arithmetic.py tests/test_integrate_calls.py -m "not slow and not gpu"
# $(call build-with,python,compiler,folder). A compiler from conda does not look in /usr/include.
build-with = CC="$(2)" CPPFLAGS="-Werror -idirafter /usr/include" $(1) setup.py -q build \
    --build-base build/$(3) --build-lib build/$(3)/lib
test-compilers: $(INSTALLED) build/oldest/.installed | $(OLD_GCC)
	$(call build-with,$(OLDEST),$(OLD_GCC),with-old-gcc)
	PYTHONPATH=$(CURDIR)/build/with-old-gcc/lib $(OLDEST) -P -m pytest -q $(QUICK)
	PYTHONPATH=$(CURDIR)/build/with-old-gcc/lib $(OLDEST) -P -m pytest -q tests/test_compiling.py \
	    -k call_the_driver
	$(call build-with,$(RUN),clang,with-clang)
	PYTHONPATH=$(CURDIR)/build/with-clang/lib $(RUN) -P -m pytest -q $(QUICK)

# conda-forge's newest Python, with PyPI's newest NumPy. It is built against an old glibc, and so
# lacks some of the standard library. `make clean` lets the next run look for newer ones.
NEWEST := build/newest/bin/python
ON_THE_NEWEST := tests/test_module_on_cpu.py tests/test_module_source.py tests/test_complex.py \
    tests/test_indexing.py tests/test_fuse_calls.py tests/test_fuse_segments.py \
    tests/test_fuse_meaning.py tests/test_whole_programs.py tests/test_command_line.py \
    tests/test_fuse_keywords.py tests/test_fuse_endings.py tests/test_convert_syntax.py \
    tests/test_convert_meaning.py tests/test_convert_libraries.py tests/test_run.py \
    tests/test_loops.py tests/test_loops_calls.py tests/test_loops_numbers.py \
    tests/test_loops_shared.py
test-newest: build/newest/.installed
	$(call build-with,$(NEWEST),$(CC),with-newest)
	PYTHONPATH=$(CURDIR)/build/with-newest/lib $(NEWEST) -P -m pytest -q $(QUICK) $(ON_THE_NEWEST)

# One compute-sanitizer for each core, which leaves alone the processes that tests start. By default
# it gives up on a process that takes 10 s to start CUDA, and that process then hangs.
SHARDS ?= $(shell nproc)
# $(call sanitized-on-gpu,tool)
sanitized-on-gpu = seq $(SHARDS) | xargs -P 0 -I {} compute-sanitizer --tool $(1) --launch-timeout 0 \
    --error-exitcode 1 --target-processes application-only --report-api-errors no \
    $(RUN) -P -m pytest -q -o faulthandler_timeout=0 --require-gpu --shard {}/$(SHARDS) $(PYTEST_FLAGS)
test-gpu-sanitized: test-gpu-memcheck test-gpu-racecheck

# Left out are the tests that put more values through accesses that the others make too.
test-gpu-memcheck: $(INSTALLED)
	$(call sanitized-on-gpu,memcheck) -m "gpu and not slow" \
	    -k "not accuracy and not test_awkward_arrays and not test_every_ufunc"

# These reach every use of shared memory, which is all that racecheck looks at.
test-gpu-racecheck: $(INSTALLED)
	$(call sanitized-on-gpu,racecheck) -m "not slow" tests/test_kernels.py

# The wheel is built from the sdist. auditwheel names it for the oldest glibc that can load it.
wheel: $(PACKAGING)
	rm -rf dist build/unchecked
	$(RUN) -m build --quiet --outdir build/unchecked
	PATH="$(abspath $(VENV))/bin:$$PATH" auditwheel repair --wheel-dir dist build/unchecked/*.whl
	mv build/unchecked/*.tar.gz dist

test-package: wheel
	tools/check_package.sh $(RUN) dist/*.whl

INCLUDES = -Icsrc -Ikernels $(shell $(RUN) tools/include_flags.py)
# At its default the analyzer spends minutes on the paths through the always-inline loops.
ANALYZER := -Xclang -analyzer-config -Xclang max-nodes=30000
lint: $(LINTERS)
	$(VENV)/bin/ruff check
	$(VENV)/bin/ruff format --check
	$(VENV)/bin/mypy
	@$(VENV)/bin/clang-format --dry-run --Werror $(ALL_C)
	@echo $(filter %.c,$(ALL_C)) | xargs -n 1 -P $$(nproc) \
	    sh -c '$(VENV)/bin/clang-tidy --quiet "$$0" -- -std=gnu11 -D_GNU_SOURCE $(INCLUDES) $(ANALYZER)'
	$(VENV)/bin/clang-tidy --quiet --config-file=kernels/.clang-tidy $(KERNELS) $(filter %.cu,$(ALL_C)) -- \
	    -x c++-header -std=c++17 -Ikernels -include emulation/device.h $(ANALYZER)
	$(VENV)/bin/clang-tidy --quiet --config-file=kernels/.clang-tidy kernels/emulation/user/cooperative_groups/reduce.h -- \
	    -x c++-header -std=c++17 -Ikernels -include emulation/user/prelude.h $(ANALYZER)

format: $(LINTERS)
	$(VENV)/bin/ruff format
	@$(VENV)/bin/clang-format -i $(ALL_C)

clean:
	rm -rf build dist gpunum.egg-info gpunum/*.so $(INSTALLED)

$(RUN):
	$(PYTHON) -m venv $(VENV)

$(INSTALLED): pyproject.toml setup.py $(EXTENSION) | $(RUN)
	$(RUN) -m pip install -q $(PIP_FLAGS) -e ".[test,$$($(RUN) tools/nvrtc_extra.py)]"
	touch $@

$(LINTERS): pyproject.toml | $(INSTALLED)
	$(RUN) -m pip install -q "pip>=25.1"
	$(RUN) -m pip install -q --group lint
	touch $@

$(PACKAGING): pyproject.toml | $(RUN)
	$(RUN) -m pip install -q "pip>=25.1"
	$(RUN) -m pip install -q --group packaging
	touch $@

$(PLOTTING): pyproject.toml | $(INSTALLED)
	$(RUN) -m pip install -q $(PIP_FLAGS) "gpunum[notebooks]"
	touch $@

build/gcc-8/bin/x86_64-conda-linux-gnu-gcc:
	micromamba create -q -y -p $(CURDIR)/build/gcc-8 -c conda-forge gcc_impl_linux-64=8.5 \
	    sysroot_linux-64=2.28

build/oldest/.installed: pyproject.toml | $(LINTERS)
	$(PYTHON) -m venv --clear --without-pip build/oldest
	$(RUN) -m pip --python $(OLDEST) install -q --group oldest
	touch $@

build/newest/.installed: pyproject.toml
	rm -rf build/newest
	micromamba create -q -y -p $(CURDIR)/build/newest --override-channels -c conda-forge python pip
	$(NEWEST) -m pip install -q --group newest
	touch $@
