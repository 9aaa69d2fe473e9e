if not is_variable('lanequant_tool') or meson.is_cross_build()
  subdir_done()
endif

# Debian's packages serve its own Python, which need not be the first on the PATH.
foreach candidate : ['python3', '/usr/bin/python3']
  tool_python = import('python').find_installation(
    candidate,
    modules: ['numpy', 'pytest'],
    required: false,
  )
  if tool_python.found()
    break
  endif
endforeach
if not tool_python.found()
  warning('The command is not tested: that needs Python with NumPy and pytest')
  subdir_done()
endif

foreach name : [
  'ascend',
  'convert',
  'decode',
  'faults',
  'files',
  'folders',
  'four_bit',
  'limits',
  'loaders',
  'output',
  'reports',
  'run',
]
  test(
    'tool-' + name,
    tool_python,
    args: ['-B', '-m', 'pytest', '-q', '-pno:cacheprovider', files('test_' + name + '.py')],
    env: {
      'LANEQUANT': lanequant_tool.full_path(),
      'LANEQUANT_SANITIZE': get_option('b_sanitize'),
    },
    depends: lanequant_tool,
    suite: 'tool',
    timeout: 600,
  )
endforeach
