// PASSES: canonicalize-dims,decompose,cse,dce,fuse,lower,vectorize,cache-rows,parallelize
opc.func @main(%x: f32[512,1024]) {
  // Rows go to threads, and each exponential is computed once.
  // CHECK: cpu.for(index=$0, extent=512, threaded=true
  // CHECK: opc.scratch() : f32[1024]
  // CHECK: function=exp
  // CHECK-NOT: function=exp
  %y = opc.softmax(%x)
  // A sum over rows runs its vectors along the columns.
  // CHECK: cpu.for(index=$0, extent=1024, lanes=
  // CHECK-NEXT: cpu.fold(index=$1, extent=512, combiner=sum, chunk=128)
  %s = opc.sum(%x, axes=[0])
  opc.return %y, %s
}
