// PASSES: infer-shapes
// CHECK: -> (out0: f32[m*n,2])
opc.func @main(%x: f32[n,1], %y: f32[m,2]) -> f32[?,?] {
  // CHECK: opc.expand({{.*}}) : f32[2,n,4]
  %e = opc.expand(%x, shape=[2, -1, 4]) : f32[?,?,?]
  // CHECK: opc.tile({{.*}}) : f32[m*n,2]
  %t = opc.tile(%y, repeats=[n, 1])
  opc.return %t
}
