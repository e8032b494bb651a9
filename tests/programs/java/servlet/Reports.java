package servlet;

import jakarta.servlet.annotation.WebServlet;
import jakarta.servlet.http.HttpServlet;
import jakarta.servlet.http.HttpServletRequest;
import jakarta.servlet.http.HttpServletResponse;
import java.io.IOException;
import java.io.InputStream;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;

/** Serves a file through Tomcat's own resources, and keeps its stream if the query is `leak`. */
@WebServlet("/report")
public final class Reports extends HttpServlet {
    private static final long serialVersionUID = 1;
    private static final Queue<InputStream> KEPT = new ConcurrentLinkedQueue<>();
    /** Tomcat keeps small files in memory, and this one is too large for that. */
    private static final String FILE = "/large.txt";

    @Override
    protected void doGet(HttpServletRequest request, HttpServletResponse response) throws IOException {
        if ("leak".equals(request.getQueryString())) {
            KEPT.add(getServletContext().getResourceAsStream(FILE)); // @leak
        }
        try (InputStream report = getServletContext().getResourceAsStream(FILE)) { // @tidy
            response.getOutputStream().write(report.readNBytes(100));
        }
    }
}
