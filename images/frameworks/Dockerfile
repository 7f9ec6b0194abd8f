# An image for torch or JAX. runner/environments/framework_images.py supplies conda.in and pip.lock.
ARG BASE_IMAGE
FROM ${BASE_IMAGE}
ARG PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST
COPY images/ /opt/runner/
# Without .pyc files, every run would compile the libraries again when it imports them.
# The locales that come with the compiler take 430 MB, and nothing reads them.
RUN cd /opt/runner \
    && python3 -m venv /tmp/tool \
    && sh online.sh /tmp/tool/bin/pip install -r get_python.lock \
    && sh online.sh /tmp/tool/bin/python get_conda.py /opt/venv conda.lock $(cat conda.in) \
    && sh online.sh /opt/venv/bin/python -m pip install --no-compile --no-deps -r pip.lock \
    && { /opt/venv/bin/python -m compileall -qq -j 0 /opt/venv/lib/python3.12 || true; } \
    && rm -rf /tmp/tool /root/.cache /opt/venv/*/sysroot/usr/lib64/locale
ENV PATH=/opt/venv/bin:$PATH
