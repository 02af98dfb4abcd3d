// Scales each row to a root mean square of 1, and then each column by its gain.
opc.func @main(%x: f32[rows,width], %gain: f32[width], %epsilon: f32 = 0.000001) -> (y: f32[?,?]) {
  %squares = opc.multiply(%x, %x)
  %mean = opc.mean(%squares, axes=[-1], keepdims=true)
  %shifted = opc.add(%mean, %epsilon)
  %root = opc.sqrt(%shifted)
  %unit = opc.divide(%x, %root)
  %y = opc.multiply(%unit, %gain)
  opc.return %y
}
