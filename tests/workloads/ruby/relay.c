/* An extension of Ruby. relay(object, name, block) calls a method from within its own frames. */
#include <stddef.h>
#include <stdint.h>

/* As in ruby.h, which only the development package has. */
typedef uintptr_t VALUE;
VALUE rb_sym2id(VALUE symbol);
VALUE rb_funcall_with_block(VALUE object, VALUE id, int count, const VALUE *values, VALUE block);
void rb_define_global_function(const char *name, VALUE (*function)(VALUE, VALUE, VALUE, VALUE),
			       int count);

static __attribute__((noinline)) VALUE pass_on(VALUE object, VALUE name, VALUE block)
{
	return rb_funcall_with_block(object, rb_sym2id(name), 0, NULL, block);
}

static VALUE relay(VALUE self, VALUE object, VALUE name, VALUE block)
{
	pass_on(object, name, block);
	return self;
}

void Init_relay(void);

void Init_relay(void)
{
	rb_define_global_function("relay", relay, 3);
}
