package shop;

import java.lang.invoke.MethodHandle;
import java.lang.invoke.MethodHandles;
import java.lang.invoke.MethodType;
import java.lang.reflect.Proxy;
import java.util.stream.IntStream;

/** Opens files through each kind of call, often enough for the JVM to compile them while they are traced. */
public final class Oracle {
    private static final int CALLS = 700;
    private static final MethodHandle HANDLE = handle();
    private static Shape shape = new Shape();
    private static Runnable interruption = () -> {};

    private Oracle() {}

    /** While this has no subclass, the compilers inline its method without a check. */
    static class Shape {
        int sides() {
            return 3;
        }
    }

    static final class Square extends Shape {
        @Override
        int sides() {
            return 4;
        }
    }

    static final class Settings {
        static {
            Traces.open();
        }

        static void load() {}
    }

    private static MethodHandle handle() {
        try {
            return MethodHandles.lookup().findStatic(Oracle.class, "inlined", MethodType.methodType(void.class));
        } catch (ReflectiveOperationException error) {
            throw new AssertionError(error);
        }
    }

    static void inlined() {
        Traces.open();
    }

    static synchronized void locked() {
        inlined();
        inlined();
    }

    /** Some of these arguments are passed on the stack, which an adapter extends between the two kinds of code. */
    static long manyArguments(long a, long b, long c, long d, long e, long f, long g, long h, double i) {
        inlined();
        return a + b + c + d + e + f + g + h + (long) i;
    }

    /** A loop's lines are out of order, so its table has steps backwards. */
    static void backwards() {
        for (int step = 0;
                step < 1;
                step++, inlined()) {
            try {
                throw new IllegalStateException();
            } catch (IllegalStateException expected) {
                inlined();
            } finally {
                locked();
            }
        }
    }

    /** The interruption makes the JVM give this method's code up while its frame is on the stack. */
    static int deoptimized() {
        int sides = shape.sides();
        interruption.run();
        return sides + shape.sides();
    }

    static void loadSubclass() {
        try {
            shape = (Shape) Class.forName("shop.Oracle$Square").getDeclaredConstructor().newInstance();
        } catch (ReflectiveOperationException error) {
            throw new AssertionError(error);
        }
        inlined();
    }

    /** This is called once, so only a replacement on the stack can compile it. */
    static long longLoop() {
        long sum = 0;
        for (int step = 0; step < 400_000; step++) {
            sum += step;
            if (step % 1000 == 0) {
                inlined();
            }
        }
        return sum;
    }

    static void eachKind(Runnable proxy) throws Throwable {
        locked();
        backwards();
        manyArguments(1, 2, 3, 4, 5, 6, 7, 8, 9);
        IntStream.range(0, 1).forEach(index -> inlined());
        HANDLE.invokeExact();
        Oracle.class.getDeclaredMethod("inlined").invoke(null);
        proxy.run();
    }

    static void round() throws Throwable {
        Class<?>[] interfaces = {Runnable.class};
        Runnable proxy = (Runnable) Proxy.newProxyInstance(Oracle.class.getClassLoader(), interfaces, (self, method, arguments) -> {
            inlined();
            return null;
        });
        // With three kinds of interruption, none of them is inlined.
        Runnable[] interruptions = {Oracle::inlined, Oracle::locked, Traces::open};
        for (int call = 0; call < CALLS; call++) {
            eachKind(proxy);
            interruption = interruptions[call % 3];
            deoptimized();
        }
        interruption = Oracle::loadSubclass;
        deoptimized();
        longLoop();
        Settings.load();
        Thread thread = new Thread(Oracle::locked);
        thread.start();
        thread.join();
        Traces.save();
    }

    public static void main(String[] arguments) throws Throwable {
        Rounds.serve(Oracle::round);
    }
}
