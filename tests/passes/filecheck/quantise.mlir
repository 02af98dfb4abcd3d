// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower-for-cpu,quantise
// The division and the rounding become one op, whose ends leave room for the zero point.
// CHECK-NOT: function=divide
// CHECK: cpu.quotient({{.*}}divisor=0.5, low=-3, high=252)
// CHECK-NOT: function=round
opc.func @main(%x: f32[n]) {
  %ratio = opc.divide(%x, 0.5)
  %steps = opc.round(%ratio)
  %moved = opc.add(%steps, 3.0)
  %y = opc.cast(%moved, dtype=u8)
  opc.return %y
}
