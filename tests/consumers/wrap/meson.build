project('consumer', 'c', default_options: ['c_std=c99'])

executable('consumer', 'readme.c', dependencies: dependency('lanequant'))
