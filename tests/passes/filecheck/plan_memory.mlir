// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower,outline-kernels,plan-memory
// The scale is computed at load. Two slots take turns, and the result has none.
// CHECK: host.setup
// CHECK-NEXT: host.alloc() : f32[100]
// CHECK-NEXT: host.launch
// CHECK: %in = host.alloc(slot=0)
// CHECK: %a = host.alloc(slot=1)
// CHECK-NEXT: host.launch(%in, %w, %a, {{.*}}when=n!=0)
// CHECK-NEXT: host.free(%in)
// CHECK-NEXT: %b = host.alloc(slot=0)
// CHECK: %c = host.alloc() : f32[n,100]
opc.func @main(%x: f32[n,100], %w: f32[100,100]) {
  %scale = opc.logspace(-2.0, -1.0)
  %in = opc.multiply(%x, %scale)
  %a = opc.matmul(%in, %w)
  %b = opc.matmul(%a, %w)
  %c = opc.matmul(%b, %w)
  opc.return %c
}
