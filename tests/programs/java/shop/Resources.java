package shop;

import java.io.FileInputStream;
import java.io.FileOutputStream;
import java.io.RandomAccessFile;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.net.Socket;
import java.nio.channels.DatagramChannel;
import java.nio.channels.FileChannel;
import java.nio.channels.Pipe;
import java.nio.channels.Selector;
import java.nio.channels.SocketChannel;
import java.nio.file.FileSystems;
import java.nio.file.Files;
import java.nio.file.Path;
import java.nio.file.Paths;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.Callable;

/** Leaks each kind of resource that the JDK opens for its caller, and closes one of each kind too. */
public final class Resources {
    private static final List<Object> KEPT = new ArrayList<>();
    private static final Path FILE = Paths.get("shop/Resources.class");

    private Resources() {}

    static void leak(ServerSocket server) throws Exception {
        KEPT.add(new FileInputStream(FILE.toFile())); // @input stream
        KEPT.add(new FileOutputStream("log.txt")); // @output stream
        KEPT.add(new RandomAccessFile(FILE.toFile(), "r")); // @random access
        KEPT.add(Files.newBufferedReader(FILE)); // @reader
        KEPT.add(FileChannel.open(FILE)); // @channel
        KEPT.add(Files.list(FILE.getParent())); // @list
        KEPT.add(new Socket(server.getInetAddress(), server.getLocalPort())); // @socket
        KEPT.add(server.accept()); // @accept
        KEPT.add(SocketChannel.open()); // @socket channel
        KEPT.add(Pipe.open()); // @pipe
        KEPT.add(Selector.open()); // @selector
        KEPT.add(FileSystems.getDefault().newWatchService()); // @watch service
        KEPT.add(new ProcessBuilder("cat").start()); // @process
        Callable<Object> reference = DatagramChannel::open;
        KEPT.add(reference.call()); // @method reference
    }

    static void tidy(ServerSocket server) throws Exception {
        new FileInputStream(FILE.toFile()).close();
        Files.list(FILE.getParent()).close();
        new Socket(server.getInetAddress(), server.getLocalPort()).close();
        server.accept().close();
        Selector.open().close();
        new ProcessBuilder("true").start().waitFor();
    }

    public static void main(String[] arguments) throws Throwable {
        ServerSocket server = new ServerSocket(0, 0, InetAddress.getLoopbackAddress()); // @server
        tidy(server);
        Rounds.serve(() -> {
            tidy(server);
            leak(server);
        });
    }
}
