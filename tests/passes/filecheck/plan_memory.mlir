// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower,plan-memory
// CHECK: opc.kernel({{.*}}setup=true
// CHECK: slots=[0]
// CHECK: slots=[1]
// CHECK: slots=[0]
// CHECK: slots=[none]
opc.func @main(%x: f32[n,100], %w: f32[100,100]) {
  %scale = opc.logspace(-2.0, -1.0)
  %in = opc.multiply(%x, %scale)
  %a = opc.matmul(%in, %w)
  %b = opc.matmul(%a, %w)
  %c = opc.matmul(%b, %w)
  opc.return %c
}
