"""Shapes that take the BitNet kernels down each of their paths: every type, uneven sizes, and absent arguments."""

X_OPERAND, W_OPERAND = "x=true,xq=true", "packed=true,mean=true,wq=true"
X_GRADIENT, W_GRADIENT = "x=true,xq_grad=true,dx=true", "w=true,mean=true,wq_grad=true,dw=true"

SHAPES = [
    ("quantize_weights", "outputs=1203,inputs=1001,w_type=f16"),
    ("quantize_weights", "outputs=3000,inputs=2560,w_type=f32"),
    ("quantize_activations", "tokens=37,inputs=333,x_type=f16"),
    ("quantize_activations", "tokens=300,inputs=6912,x_type=f32"),
    ("ternary_linear", "tokens=1,outputs=2560,inputs=6912"),
    ("ternary_linear", "tokens=3,outputs=1001,inputs=333,x_type=f16,y_type=f16,bias=true"),
    ("ternary_linear", "tokens=13,outputs=4100,inputs=1040,x_type=f32,bias=true,bias_type=f32"),
    ("ternary_linear", "tokens=50,outputs=777,inputs=20008,y_type=f32"),
    ("ternary_linear", "tokens=600,outputs=1504,inputs=1552,bias=true"),
    ("ternary_linear", "tokens=300,outputs=1001,inputs=48,y_type=f32,bias=true"),
    ("bit_linear_forward", "tokens=6,outputs=5,inputs=333"),
    ("bit_linear_forward", "tokens=700,outputs=1202,inputs=2560,w_type=f32,bias=true,bias_type=f32"),
    ("bit_linear_operands", f"tokens=37,outputs=33,inputs=333,x_type=f32,y_type=f16,{X_OPERAND},{W_OPERAND}"),
    ("bit_linear_operands", f"tokens=5,outputs=8,inputs=30000,y_type=f32,{X_OPERAND}"),
    ("bit_linear_operands", f"tokens=5,outputs=1202,inputs=1000,{W_OPERAND}"),
    ("bit_linear_gradients", f"tokens=37,outputs=33,inputs=333,x_type=f16,w_type=f32,{X_GRADIENT},{W_GRADIENT}"),
    ("bit_linear_gradients", f"tokens=5,outputs=8,inputs=30000,x_type=f32,y_type=f32,{X_GRADIENT}"),
    ("bit_linear_gradients", f"tokens=5,outputs=2000,inputs=2560,{W_GRADIENT}"),
]
