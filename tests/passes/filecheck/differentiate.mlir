// PASSES: infer-shapes,differentiate,dce
// The gradient of an expand sums over the new and the stretched axes.
// CHECK: opc.func @main({{.*}}f32[3,n,4]) -> ({{.*}}: f32[n,1])
// CHECK: kind=sum, axes=[0, 2]
opc.func @main(%x: f32[n,1]) {
  %y = opc.expand(%x, shape=[3, -1, 4], convention=torch)
  opc.return %y
}
