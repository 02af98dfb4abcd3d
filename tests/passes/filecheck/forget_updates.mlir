// PASSES: forget-updates
opc.func @main(%x: f32[n]) {
  opc.donate(%x)
  %y = opc.negative(%x)
  opc.return %y
}
// CHECK-NOT: opc.donate
// CHECK: opc.negative
