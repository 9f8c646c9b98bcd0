project(
  'kvmrt',
  version: '0.1.0',
  license: 'MIT',
  meson_version: '>= 1.0.0',
  default_options: [
    'c_std=c11', 'buildtype=release', 'warning_level=2', 'b_ndebug=if-release', 'pkgconfig.relocatable=true',
  ],
)

if host_machine.endian() != 'little'
  error('kvmrt needs a little-endian machine')
endif

is_wheel = get_option('wheel')
subdir('tools/needs')

# Contraction would change float results, here and in the kernels that the CPU runs.
add_project_arguments('-D_GNU_SOURCE', '-ffp-contract=off', '-fno-math-errno', language: 'c')
add_project_arguments(
  cc.get_supported_arguments(
    '-Wshadow', '-Wstrict-prototypes', '-Wmissing-prototypes', '-Wformat=2', '-Wundef', '-Wvla',
    '-Wwrite-strings', '-Wpointer-arith', '-Werror=switch', '-Werror=implicit-function-declaration',
  ),
  language: 'c',
)
# These cut the cost of a launch. GCC would clear and copy small structures with `rep`, which is slow to start.
if get_option('optimization') in ['2', '3']
  add_project_arguments(cc.get_supported_arguments('-mstringop-strategy=libcall', '-fno-plt'), language: 'c')
endif

if get_option('fuzzers')
  add_project_arguments(
    '-fsanitize=fuzzer-no-link', '-fno-sanitize-recover=all', '-gline-tables-only',
    '-fsanitize-coverage-ignorelist=' + meson.project_source_root() / 'tests/fuzz/unguided.txt',
    language: 'c',
  )
endif

libm = cc.find_library('m', required: false)
threads = dependency('threads')
if is_wheel
  subdir('tools/python/wheel')
endif

public_includes = include_directories('bytecode/include', 'vm/include')
private_includes = [include_directories('.'), public_includes]

# What every part of the library is built with.
part_options = {
  'include_directories': private_includes,
  'implicit_include_directories': false,
  'gnu_symbol_visibility': 'hidden',
  'pic': true,
}

# Where the GLSL module and the native compiler are installed.
plugin_folder = is_wheel ? package_folder / 'helpers' : get_option('libdir') / 'kvmrt'
compiler_folder = is_wheel ? package_folder / 'helpers' : get_option('libexecdir') / 'kvmrt'

subdir('bytecode')
subdir('assembler')
subdir('exec_cpu')
subdir('vm/gpu')
subdir('exec_cuda')
subdir('exec_vulkan')
subdir('vm')
subdir('tools/blocks')
subdir('tools/python')
subdir('tools')
if is_wheel
  subdir_done()
endif

meson.override_dependency('kvmrt', get_option('default_library') == 'static' ? kvmrt_static : kvmrt)
meson.override_find_program('kasm', kasm_program)
meson.override_find_program('kvm', kvm_program)
if meson.is_subproject()
  subdir_done()
endif

subdir('docs')
subdir('tools/bench')
subdir('examples')
subdir('tests')

summary(
  {
    'native code': native_programs.length() > 0,
    'Vulkan': has_vulkan,
    'CUDA': has_cuda,
    'GLSL': glsl_modules.length() > 0,
    'Python package': has_python ? package_folder : false,
  },
  bool_yn: true,
)
