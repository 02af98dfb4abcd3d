// PASSES: canonicalize-dims,decompose,share-reductions,dce
// 240 partial sums keep every core busy. A second reduction adds them.
// CHECK: opc.reshape({{.*}}f32[240,2500]
// CHECK: opc.reduce({{.*}}f32[240]
// CHECK: opc.reduce({{.*}}f32[]
opc.func @main(%x: f32[600000]) {
  %y = opc.sum(%x)
  opc.return %y
}
