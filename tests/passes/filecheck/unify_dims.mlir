// PASSES: canonicalize-dims,unify-dims,simplify,dce
// CHECK: opc.guard(m==n
// CHECK-NOT: broadcast(
// CHECK: opc.add({{.*}}) : f32[n]
opc.func @main(%x: f32[n], %y: f32[m]) {
  %dot = opc.matmul(%x, %y)
  %sum = opc.add(%x, %y)
  opc.return %dot, %sum
}
