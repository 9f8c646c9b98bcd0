python_package = []
if not has_python
  subdir_done()
endif

python_sources = files('arrays.c', 'blocks.c', 'call.c', 'core.c', 'errors.c', 'kernel.c', 'module.c', 'results.c', 'scalars.c', 'vm.c')
python_sources += files('buffer.c', 'dlpack.c', 'mode.c', 'notes.c', 'queue.c', 'tape.c', 'sharing.c', 'signals.c', 'timeline.c')
python_sources += files('../common/progress.c')
python_sources += block_array_sources + block_sources
subdir('kvmrt')

# Python is not built with ASan, whose runtime must come first, and does not free all that it allocates.
sanitizer = ''
if get_option('b_sanitize').contains('address')
  runtime = run_command(cc.cmd_array(), '-print-file-name=libasan.so', check: true).stdout().strip()
  sanitizer = 'export LD_PRELOAD="@0@" LSAN_OPTIONS=detect_leaks=0 PYTHONMALLOC=malloc'.format(runtime)
endif
python_program = run_command(python_for_package, '-c', 'import sys; print(sys.executable)', check: true).stdout().strip()
python_launcher = configure_file(
  input: 'python.sh.in',
  output: 'python',
  configuration: {'SANITIZER': sanitizer, 'PACKAGES': meson.current_build_dir(), 'PYTHON': python_program},
)
