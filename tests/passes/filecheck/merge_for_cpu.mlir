// PASSES: canonicalize-dims,decompose,cse,dce,fuse,merge-for-cpu,tile-products,lower-for-cpu,outline-kernels
// Equal layers with weights of their own share the kernel that packs and the one that multiplies.
// CHECK: host.launch(%v, kernel=kernel0, sources=[pack]
// CHECK-NEXT: host.launch(%x, {{.*}}kernel=kernel1
// CHECK-NEXT: host.launch(%w, kernel=kernel0, sources=[pack]
// CHECK-NEXT: host.launch({{.*}}kernel=kernel1
// CHECK-NOT: kernel2
opc.func @main(%x: f32[n,200], %v: f32[200,200], %w: f32[200,200]) {
  %p = opc.matmul(%x, %v)
  %h = opc.tanh(%p)
  %q = opc.matmul(%h, %w)
  %y = opc.tanh(%q)
  opc.return %y
}
