// `steps` points from base^start to base^end, evenly spaced in the exponent. On Ascend this is the operator
// LogSpace, and the three parameters are its attributes:
//
//   opc compile examples/logspace.mlir -t aicpu -o build/logspace
//   opc test examples/logspace.cases.json -t aicpu
//
// The inputs leave their type open, so the operator is registered for f32 and f16 (see --dtypes). They leave
// their rank open too: logspace asks for one element. `dtype` is the result's type: 0 is f32, and 1 is f16.
opc.func @LogSpace(%start: ?[*], %end: ?[*], %steps: i64 = 100, %base: f32 = 10.0, %dtype: i64 = 0) -> (y: ?[?]) {
  %y = opc.logspace(%start, %end, steps=%steps, base=%base, dtype=%dtype)
  opc.return %y
}
