# Only the objects built from `backends` get instruction-set flags.
cc.has_header('simde/x86/sse4.1.h', required: true)
backends = {'portable': ['-DLQ_PORTABLE']}
library_args = []
wanted = get_option('backends')
if host_machine.cpu_family() == 'x86_64'
  avx2_flags = ['-mavx2', '-mfma', '-mf16c']
  avx512_flags = avx2_flags + ['-mavx512f', '-mavx512bw', '-mavx512dq', '-mavx512vl']
  if 'avx2' in wanted
    backends += {'avx2': ['-DLQ_AVX2', avx2_flags]}
    library_args += '-DLQ_HAVE_AVX2'
  endif
  if 'avx512' in wanted
    backends += {
      'avx512': ['-DLQ_AVX512', avx512_flags],
      'avx512_vbmi': ['-DLQ_AVX512', '-DLQ_VBMI', avx512_flags, '-mavx512vbmi'],
    }
    library_args += '-DLQ_HAVE_AVX512'
  endif
elif host_machine.cpu_family() == 'aarch64' and host_machine.endian() == 'little'
  if 'neon' in wanted
    backends += {'neon': ['-DLQ_NEON']}
    library_args += '-DLQ_HAVE_NEON'
  endif
endif

# These follow a parent project's flags, and so override them. gcc would fuse even separate multiply
# and add intrinsics, which changes the bytes. Unoptimised, the loops keep every unused branch; -O3
# only copies them, as they are unrolled by hand.
exact_args = ['-fno-fast-math', '-ffp-contract=off']
if host_machine.cpu_family() == 's390x'
  # For ISO C, gcc would evaluate float expressions in double there.
  exact_args += cc.get_supported_arguments('-fexcess-precision=fast')
endif
# A switch that leaves out a format must not compile, and a large frame must not jump the guard page
# of a small stack. On Windows, the calling convention already probes the stack.
safety_args = ['-Werror=switch']
if host_machine.system() != 'windows'
  safety_args += cc.get_supported_arguments('-fstack-clash-protection')
endif
kernel_args = exact_args + safety_args
kernel_args += get_option('b_sanitize') == 'none' ? ['-O2'] : ['-O1', '-DLQ_SANITIZED']
# A short loop can take a third longer if it straddles a cache line, wherever the linker puts it.
kernel_args += cc.get_supported_arguments('-falign-loops=64')
if host_machine.system() == 'windows' and cc.get_id() == 'gcc'
  # gcc doesn't align the stack for its AVX spills there.
  kernel_args += cc.get_supported_arguments('-Wa,-muse-unaligned-vector-move')
endif

if host_machine.system() == 'windows' and get_option('default_library') != 'static'
  library_args += '-DLQ_BUILDING_DLL'
endif

# Kernels need only lq_type from the public header. They get an excerpt under the header's name, so
# that no other change to it rebuilds them.
type_names = ''
header = import('fs').read('../include/lanequant.h')
foreach line : header.split('typedef enum lq_type {')[1].split('}')[0].split('\n')
  type_names += line.split('/*')[0].strip()
endforeach
configure_file(input: 'lanequant.h.in', output: 'lanequant.h', configuration: {'NAMES': type_names})

# gcc 12 builds some constant vectors again in each pass of a loop, through an integer register,
# where it could load them. That takes operations that bound the loop. The second flag keeps scalars
# out of vector registers, which they would now reach through memory.
constant_args = []
if host_machine.cpu_family() == 'x86_64'
  constant_args = cc.get_supported_arguments('-mtune-ctrl=^inter_unit_moves_to_vec', '-mno-stv')
endif

# gcc's early scheduling on Arm hoists loads until a microkernel's sums spill.
product_args = []
if 'neon' in backends and cc.get_id() == 'gcc'
  product_args += '-fno-schedule-insns'
endif

# VBMI borrows the kernels of plain AVX-512 wherever it has nothing to add.
base_tiers = {}
foreach tier, flags : backends
  if tier != 'avx512_vbmi'
    base_tiers += {tier: flags}
  endif
endforeach
bf16_tiers = {}
if 'avx512_vbmi' in backends
  bf16_tiers += {'avx512': [backends['avx512_vbmi'], '-DLQ_BF16_PAIRS', '-mavx512bf16']}
endif

# Each family of kernels has its sources, its tiers with their flags, and further flags.
families = {}
subdir('elementwise')
subdir('products')
subdir('gemv')
subdir('flat')
subdir('search')
subdir('attention')
subdir('feedback')

kernel_objects = []
foreach name, family : families
  foreach tier, flags : family[1]
    is_elementwise = name in ['elementwise', 'float_loops']
    kernel_objects += static_library(
      name + '_' + tier,
      family[0],
      c_args: [
        flags,
        kernel_args,
        family[2],
        is_elementwise and (tier in ['avx2', 'avx512_vbmi']) ? constant_args : [],
        '-DLQ_TIER="@0@"'.format(tier),
        '-DLQ_DESCRIPTORS=lq_@0@_@1@'.format(name, tier),
      ],
      include_directories: '..',
      gnu_symbol_visibility: 'hidden',
      pic: true,
    ).extract_all_objects(recursive: false)
  endforeach
endforeach
