native_sources = files('call.c', 'frame.c', 'process.c', 'request.c', 'tiers.c')
native_args = []
native_programs = []

wants_llvm = get_option('llvm').require(
  host_machine.cpu_family() == 'x86_64' and host_machine.system() == 'linux',
  error_message: 'native code is generated for x86-64 Linux only',
)
llvm_config = find_program('llvm-config-19', 'llvm-config', version: ['>= 19', '< 20'], required: wants_llvm)
if not llvm_config.found()
  subdir_done()
endif

# Meson's own search for LLVM wants a C++ compiler, which the C API does not.
llvm = {}
foreach question : ['version', 'includedir', 'libdir']
  llvm += {question: run_command(llvm_config, '--' + question, check: true).stdout().strip()}
endforeach
llvm_args = ['-isystem', llvm['includedir']]
libllvm = cc.find_library('LLVM-19', dirs: llvm['libdir'], required: wants_llvm)
if not libllvm.found() or not cc.has_header('llvm-c/Core.h', args: llvm_args, required: wants_llvm)
  subdir_done()
endif

# A wheel has only the code generator for this processor, which is a third of the shared library.
if is_wheel and import('fs').is_file(llvm['libdir'] / 'libLLVMX86CodeGen.a')
  parts = run_command(llvm_config, '--link-static', '--libfiles', 'passes', 'x86codegen', check: true).stdout().split()
  libllvm = declare_dependency(
    link_args: ['-Wl,--gc-sections', parts, '-l:libstdc++.a', '-l:libz.a', copies['libzstd']],
    dependencies: libm,
  )
endif

native_programs += executable(
  'kvmrt-native',
  'compiler/assumptions.c',
  'compiler/atomics.c',
  'compiler/collective.c',
  'compiler/crossings.c',
  'compiler/describe.c',
  'compiler/flow.c',
  'compiler/gathers.c',
  'compiler/ids.c',
  'compiler/ir.c',
  'compiler/kernel.c',
  'compiler/lane_work.c',
  'compiler/loads.c',
  'compiler/loops.c',
  'compiler/main.c',
  'compiler/masks.c',
  'compiler/memory.c',
  'compiler/narrow.c',
  'compiler/object.c',
  'compiler/operations.c',
  'compiler/phases.c',
  'compiler/plan.c',
  'compiler/prefetch.c',
  'compiler/shapes.c',
  'compiler/stores.c',
  'compiler/sums.c',
  'compiler/turns.c',
  'compiler/values.c',
  c_args: llvm_args,
  implicit_include_directories: false,
  dependencies: [bytecode, libllvm, threads],
  install: true,
  install_dir: compiler_folder,
)

# The way to it from an installed program or library, from a folder of the build, or from a wheel's extension.
places = []
foreach folder : [get_option('bindir'), get_option('libdir')]
  up = ''
  foreach step : folder.split('/')
    up += '../'
  endforeach
  places += up / compiler_folder
endforeach
places = is_wheel ? ['helpers'] : places + ['../exec_cpu/native', '../../exec_cpu/native']
native_args = [
  '-DCPU_COMPILER_PLACES="@0@"'.format('","'.join(places)),
  '-DCPU_LLVM_VERSION="@0@"'.format(llvm['version']),
]
