project(
  'ctreemi', 'c', 'cython',
  version: '0.3.0',
  license: 'MIT',
  meson_version: '>=1.3',
  default_options: ['buildtype=release', 'c_std=c11'],
)

py = import('python').find_installation(pure: false)
cc = meson.get_compiler('c')

numpy_include = run_command(
  py, '-c', 'import numpy; print(numpy.get_include())', check: true,
).stdout().strip()
numpy = declare_dependency(
  compile_args: ['-I' + numpy_include, '-DNPY_NO_DEPRECATED_API=NPY_2_0_API_VERSION'],
  dependencies: [
    cc.find_library('npyrandom', dirs: numpy_include / '..' / '..' / 'random' / 'lib'),
    cc.find_library('npymath', dirs: numpy_include / '..' / 'lib'),
    cc.find_library('m', required: false),
  ],
)

# Fused multiply-adds round differently, and every build must give the same tree.
c_args = cc.get_supported_arguments('-ffp-contract=off', '-fno-math-errno', '-fno-trapping-math')
core = include_directories('ctreemi/_core')

checked = get_option('b_sanitize').contains('address')
c_args += checked ? ['-DCTREEMI_CHECK_BOUNDS', '-fsanitize=float-cast-overflow'] : []
checks = '-Xboundscheck=@0@,initializedcheck=@0@'.format(checked ? 'True' : 'False')

builds = {'baseline': []}
if host_machine.cpu_family() == 'x86_64' and cc.has_argument('-march=x86-64-v3')
  builds += {'x86_64_v3': ['-march=x86-64-v3']}
endif

foreach name, flags : builds
  py.extension_module(
    name, 'ctreemi/_core/kernels.pyx',
    cython_args: [checks, '--module-name', 'ctreemi._core.' + name],
    c_args: c_args + flags,
    dependencies: numpy,
    include_directories: core,
    install: true,
    subdir: 'ctreemi/_core',
  )
endforeach

py.extension_module(
  'cpu', 'ctreemi/_core/cpu.pyx',
  include_directories: core,
  install: true,
  subdir: 'ctreemi/_core',
)

install_subdir(
  'ctreemi',
  install_dir: py.get_install_dir(),
  exclude_files: ['_core/cpu.pyx', '_core/kernels.pyx', '_core/portable.h'],
  exclude_directories: [
    '_core/api', '_core/base', '_core/fitted', '_core/forest', '_core/grow', '_core/impute',
    '_core/influence', '_core/node', '_core/regression', '_core/scores', '_core/select',
    '_core/split', '_core/table', '_core/tests',
  ],
)
