// PASSES: inline
// CHECK-NOT: @flatten
// CHECK: opc.reshape(%x, shape=[3*n]) : f32[3*n]
// CHECK-NOT: opc.call
opc.func @flatten(%v: f32[a,b]) {
  %r = opc.reshape(%v, shape=[a*b])
  opc.return %r
}
opc.func @main(%x: f32[n,3]) {
  %y = opc.call @flatten(%x)
  opc.return %y
}
