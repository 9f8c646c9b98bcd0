math_sources = files(
  'constants.c',
  'exponential.c',
  'inverse_trigonometric.c',
  'logarithm.c',
  'math.c',
  'trigonometric.c',
)
